#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "shardgrad/core/base/signals.h"

namespace shardgrad::detail {

/// A program's results, on stdout if the path is empty or "-". A regular file appears only once it is whole,
/// also behind a link, and keeps the permissions of the one that it replaces. What a killed program left of
/// it goes when it is next written.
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

  std::string path_, target_, unfinished_;
  std::optional<DeleteOnSignal> on_signal_;
  std::FILE* stream_ = stdout;
};

}  // namespace shardgrad::detail
