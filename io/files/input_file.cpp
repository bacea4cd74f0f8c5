#include "shardgrad/io/files/input_file.h"

#include <sys/resource.h>

#include <algorithm>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  std::error_code absent;
  if (std::filesystem::exists(path_, absent) && !std::filesystem::is_regular_file(path_, absent))
    fail<InputError>("{} is not a regular file; a pipe cannot be read twice, so write the data to a file",
                     path_);
  first_ = File::open(path_).stamp();
}

File InputFile::open() const {
  if (kept_) return kept_;
  const File file = File::open(path_);
  if (file.stamp().inode != first_.inode) fail_changed();
  return file.window(0, first_.size);
}

void InputFile::fail_changed() const {
  fail<InputError>("{} has changed while it was being read; work on a copy that nothing writes to", path_);
}

Index most_files_kept_open() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (const rlimit raised{limit.rlim_max, limit.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0)
    limit = raised;
  return static_cast<Index>(std::min<rlim_t>(limit.rlim_cur, 1 << 20) / 4);
}

}  // namespace shardgrad::detail
