#include "shardgrad/io/files/paths.h"

#include <glob.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWildcards = "*?[";

// What Spark and Hive leave beside the data, which a pattern such as out/* matches too.
bool is_job_record(const fs::path& path) {
  const std::string name = path.filename();
  return name == "_SUCCESS" || name == "_temporary" || name == "_spark_metadata" || name == "_metadata" ||
         name == "_common_metadata" || name.starts_with("_committed_") || name.starts_with("_started_");
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char code = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(code) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

void add_files(const fs::path& path, const fs::path& left_out, std::vector<std::string>& files) {
  if (!fs::is_directory(path)) return files.push_back(path);
  if (std::error_code absent; fs::equivalent(path, left_out, absent)) return;
  if (fs::is_directory(path / "_temporary") && !fs::exists(path / "_SUCCESS"))
    warn(fmt::format("{} holds _temporary and no _SUCCESS, so the job that writes it has not finished",
                     path.string()));
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    // Such as .part-0.crc and _SUCCESS, which Hadoop and Spark leave beside the data.
    const std::string name = entry.path().filename();
    const bool is_a_run = fs::exists(entry.path() / "checkpoints" / ".lock");
    if (!name.starts_with('.') && !name.starts_with('_') && !is_a_run)
      add_files(entry.path(), left_out, files);
  }
}

// These formats keep files that are no longer part of the table, and only their logs say which.
void refuse_table_formats(const std::vector<std::string>& files) {
  std::set<fs::path> seen;
  for (const std::string& file : files) {
    std::error_code absent;
    for (fs::path folder = fs::weakly_canonical(fs::absolute(file).parent_path(), absent);
         seen.insert(folder).second; folder = folder.parent_path()) {
      const auto refuse_if = [&](bool is_found, std::string_view format, std::string_view reader) {
        if (is_found)
          fail<InputError>(
              "{} is a table of {}, whose files may hold deleted and old rows; export it first, as with {}, "
              "or pass that frame in Python",
              folder.string(), format, reader);
      };
      const auto is_snapshot = [](const fs::directory_entry& entry) {
        return entry.path().string().ends_with(".metadata.json");
      };
      refuse_if(fs::is_directory(folder / "_delta_log", absent), "Delta Lake",
                "polars.read_delta(path).write_parquet('data.parquet')");
      refuse_if(fs::is_directory(folder / ".hoodie", absent), "Hudi",
                "spark.read.format('hudi').load(path).write.parquet('data')");
      refuse_if(std::any_of(fs::directory_iterator(folder / "metadata", absent), {}, is_snapshot), "Iceberg",
                "spark.table(name).write.parquet('data')");
    }
  }
}

std::string padded_numbers(const std::string& path) {
  std::string key;
  for (std::size_t at = 0; at < path.size();) {
    const std::size_t digits = std::min(path.find_first_not_of("0123456789", at), path.size()) - at;
    key += digits == 0 ? path.substr(at, 1) : fmt::format("{:0>20}", path.substr(at, digits));
    at += std::max<std::size_t>(digits, 1);
  }
  return key + path;
}

}  // namespace

std::vector<std::string> expand_paths(const std::vector<std::string>& patterns, const std::string& left_out) {
  std::vector<std::string> all;
  for (const std::string& pattern : patterns) {
    if (patterns.size() > 1 && is_job_record(pattern)) continue;
    std::vector<std::string> files;
    std::error_code ignored;
    if (fs::exists(pattern, ignored)) {
      add_files(pattern, left_out, files);
      if (files.empty()) fail<InputError>("the folder {} holds no data file", pattern);
    } else {
      glob_t found{};
      glob(pattern.c_str(), 0, nullptr, &found);
      const std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
      globfree(&found);
      for (const std::string& match : matches) {
        if (!is_job_record(match)) add_files(match, left_out, files);
      }
      if (files.empty()) fail<InputError>("cannot read {}: no such file", pattern);
    }
    std::ranges::sort(files, {}, padded_numbers);
    all.insert(all.end(), files.begin(), files.end());
  }
  // One file that is named by itself is plainly meant.
  if (all.size() > 1 || all != patterns) refuse_table_formats(all);
  return all;
}

std::vector<FolderColumn> folder_columns(const std::string& path) {
  std::vector<FolderColumn> columns;
  for (const fs::path& folder : fs::absolute(path).lexically_normal().parent_path()) {
    const std::string& name = folder.native();
    const std::size_t equals = name.find('=');
    if (equals == std::string::npos || equals == 0) continue;
    const std::string value = percent_decoded(name.substr(equals + 1));
    columns.push_back(
        {percent_decoded(name.substr(0, equals)), value == "__HIVE_DEFAULT_PARTITION__" ? "" : value});
  }
  return columns;
}

std::string absolute_path(const std::string& path) {
  return path.empty() ? path : (fs::absolute(path) / "").parent_path().string();
}

std::string absolute_pattern(const std::string& pattern) {
  std::error_code ignored;
  if (fs::exists(pattern, ignored) || pattern.find_first_of(kWildcards) == std::string::npos)
    return absolute_path(pattern);
  std::string escaped_folder;
  for (const char c : fs::current_path().string()) {
    if (c == '\\' || kWildcards.find(c) != std::string_view::npos) escaped_folder += '\\';
    escaped_folder += c;
  }
  return absolute_path(fs::path(escaped_folder) / pattern);
}

}  // namespace shardgrad::detail
