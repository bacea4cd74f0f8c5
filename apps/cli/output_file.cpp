#include "shardgrad/apps/cli/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "shardgrad/core/error.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::cli {

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty() || path_ == "-") {
    path_ = "the standard output";
    return;
  }
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::symlink_status(path_, absent);
  if (!std::filesystem::exists(status) || std::filesystem::is_regular_file(status))
    unfinished_ = fmt::format("{}.unfinished-{}", path_, getpid());
  stream_ = std::fopen((unfinished_.empty() ? path_ : unfinished_).c_str(), "wb");
  if (stream_ == nullptr) fail<InputError>("cannot write {}: {}", path_, std::strerror(errno));
}

OutputFile::~OutputFile() {
  if (stream_ != stdout) std::fclose(stream_);
  if (!unfinished_.empty()) std::remove(unfinished_.c_str());
}

void OutputFile::failed() const { fail("cannot write {}: {}", path_, std::strerror(errno)); }

void OutputFile::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stream_) != text.size()) failed();
}

void OutputFile::finish() {
  if (std::fflush(stream_) != 0) failed();
  if (!unfinished_.empty() &&
      (fsync(fileno(stream_)) != 0 || std::rename(unfinished_.c_str(), path_.c_str()) != 0))
    failed();
}

void require_apart(const std::string& output, const std::vector<std::string>& inputs,
                   const Communicator& world) {
  world.together([&] {
    for (const std::string& path : detail::expand_paths(inputs)) {
      if (std::error_code absent; std::filesystem::equivalent(path, output, absent))
        fail<InputError>("--output would replace the input {}", path);
    }
  });
}

}  // namespace shardgrad::cli
