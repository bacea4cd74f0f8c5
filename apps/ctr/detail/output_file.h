#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace shardgrad::ctr::detail {

/// A program's results, on stdout if the path is empty or "-". A regular file appears only once it is whole.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view text);
  void finish();

 private:
  [[noreturn]] void failed() const;

  std::string path_, unfinished_;
  std::FILE* stream_ = stdout;
};

}  // namespace shardgrad::ctr::detail
