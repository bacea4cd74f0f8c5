#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "shardgrad/dist/communicator.h"

namespace shardgrad::cli {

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

/// A collective that throws if `output` is one of the files that `inputs` stand for, under any name.
void require_apart(const std::string& output, const std::vector<std::string>& inputs,
                   const Communicator& world);

}  // namespace shardgrad::cli
