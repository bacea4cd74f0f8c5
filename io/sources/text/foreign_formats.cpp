// Formats that are recognised but not read.

#include <array>
#include <cstring>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/files/crc32c.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/text/head.h"

namespace shardgrad::detail {
namespace {

struct Foreign {
  std::string_view magic, name, remedy;
};

constexpr std::array kByMagic = {
    Foreign{"ARROW1", "Arrow", "convert it with pandas.read_feather(path).to_csv('data.csv', index=False)"},
    Foreign{"PK\x03\x04", "an xlsx workbook or another zip archive", "save the sheet as CSV, or unzip it"},
    Foreign{"\xD0\xCF\x11\xE0", "an xls workbook", "save the sheet as CSV"},
    Foreign{"\3757zXZ", "compressed with xz", "unpack it with unxz, or use gzip or zstd"},
    Foreign{"Obj\x01", "Avro", "write its rows as CSV"},
    Foreign{"\x89HDF", "HDF5", "write its rows as CSV"},
};

[[noreturn]] void refuse_format(const std::string& path, std::string_view name, std::string_view remedy) {
  fail<InputError>(
      "{} is {}, which cannot be read; {}. The formats are csv, criteo, libsvm, libffm and Parquet", path,
      name, remedy);
}

// A record starts with its length and that length's checksum.
bool is_tfrecord(std::string_view head) {
  if (head.size() < 12) return false;
  std::uint32_t stored = 0;
  std::memcpy(&stored, head.data() + 8, sizeof stored);
  return stored == masked_crc32c(head.substr(0, 8));
}

// Its lines are like "1 |user a b:2", unlike the bar-separated "1 | a | b" or "1|a b".
bool is_vowpal_wabbit(const Line& record) {
  const std::string_view line = record.text;
  const std::size_t bar = line.find('|');
  if (bar == std::string_view::npos || bar + 1 == line.size()) return false;
  std::string_view before = line.substr(0, bar);
  if (before.find(' ') == std::string_view::npos || !parse_number(next_word(before))) return false;
  const std::string_view space = line.substr(bar + 1, line.find('|', bar + 1) - bar - 1);
  const bool several_words = trim(space).find(' ') != std::string_view::npos;
  return line[bar + 1] == ' '
             ? space.find(':') != std::string_view::npos || (several_words && line.rfind('|') == bar)
             : several_words;
}

}  // namespace

bool is_parquet(const std::string& path, std::string_view head) {
  // A CSV file's first column may be called PAR1. These bytes start a page or a footer.
  return head.starts_with("PAR1\x15") ||
         (head.starts_with("PAR1") &&
          (head.find('\0') != std::string_view::npos || path.ends_with(".parquet")));
}

void refuse_foreign_bytes(const std::string& path, std::string_view head) {
  const bool binary = head.find('\0') != std::string_view::npos;
  for (const Foreign& foreign : kByMagic) {
    if (head.starts_with(foreign.magic)) refuse_format(path, foreign.name, foreign.remedy);
  }
  if (binary && head.starts_with("PARE"))
    refuse_format(path, "encrypted Parquet", "decrypt it with the program that wrote it");
  if (is_parquet(path, head))
    fail<InputError>("{} is Parquet, which can neither be compressed as a whole nor stand among text files",
                     path);
  if (head.starts_with("BZh") && head.find("1AY&SY") == 4)
    refuse_format(path, "compressed with bzip2", "unpack it with bunzip2, or use gzip or zstd");
  if (binary && (path.ends_with(".snappy") || path.ends_with(".lz4")))
    refuse_format(path, "compressed with one of Hadoop's codecs", "write it with gzip, zstd or deflate");
  if (binary && head.size() > 262 && head.substr(257, 5) == "ustar")
    refuse_format(path, "a tar archive", "unpack it with tar -xf");
  if (is_tfrecord(head) || (binary && path.find(".tfrecord") != std::string::npos)) {
    refuse_format(path, "TFRecord", "read it with tf.data.TFRecordDataset and write its features as CSV");
  }
  if (binary) {
    const std::string_view before = head.substr(0, head.find('\0'));
    refuse_format(path,
                  fmt::format("binary data (line {} holds a NUL byte)", std::ranges::count(before, '\n') + 1),
                  "export it as CSV in UTF-8, or in UTF-16 with a byte-order mark");
  }
}

void refuse_foreign_lines(const std::string& path, Lines lines) {
  if (lines.empty()) return;
  if (is_vowpal_wabbit(lines[0]) && most(lines, is_vowpal_wabbit)) {
    refuse_format(path, "in Vowpal Wabbit's format",
                  advice("convert each '|space name:value' to libffm's 'space:name:value' (or pass `format "
                         "csv` if it is bar-separated)"));
  }
  const std::string_view first = trim(lines[0].text);
  if (first.starts_with("{\"") || first.starts_with("[{") || first == "[" || first == "{") {
    refuse_format(path, "JSON",
                  "convert it with pandas.read_json(path, lines=True).to_csv('data.csv', index=False)");
  }
}

}  // namespace shardgrad::detail
