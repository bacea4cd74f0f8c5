#pragma once

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <filesystem>
#include <string>

#include "shardgrad/core/error.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::test {

/// The ranks that run this test program. Every rank runs every test.
Communicator& world();

/// A file that is kept among the tests, such as "reference/tensorflow.json".
std::filesystem::path kept_file(const std::string& name);

/// An empty folder that all ranks share, removed with this object. Making and ending it are collectives.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Stands in for a full disk: while it lives, this process cannot write past `bytes` of any file.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes);
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &usual_); }

 private:
  rlimit usual_{};
};

/// Matches a callable that throws an `E` whose message holds all the words.
template <class E = Error, class... Words>
auto FailsWith(const Words&... words) {
  return testing::ThrowsMessage<E>(testing::AllOf(testing::HasSubstr(words)...));
}

}  // namespace shardgrad::test
