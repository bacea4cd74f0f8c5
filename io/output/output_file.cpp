#include "shardgrad/io/output/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {

namespace {

namespace fs = std::filesystem;

// A writer holds a lock on its file for as long as it lives.
void sweep_unfinished(const fs::path& folder, const std::string& prefix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!entry.path().filename().string().starts_with(prefix)) continue;
    const int file = open(entry.path().c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0) continue;
    if (flock(file, LOCK_EX | LOCK_NB) == 0) fs::remove(entry.path(), ignored);
    close(file);
  }
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty() || path_ == "-") {
    path_ = "the standard output";
    return;
  }
  std::error_code absent;
  target_ = link_target(path_);
  const fs::file_status status = fs::symlink_status(target_, absent);
  if (fs::is_regular_file(status) && access(target_.c_str(), W_OK) != 0)
    fail<InputError>("cannot write {}: {}", path_, std::strerror(errno));
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    const fs::path folder = fs::absolute(target_).parent_path();
    const std::string prefix = fmt::format(".{}.unfinished-", fs::path(target_).filename().string());
    sweep_unfinished(folder, prefix);
    unfinished_ = folder / (prefix + std::to_string(getpid()));
    on_signal_.emplace(unfinished_);
  }
  // What is not replaced is a stream, such as /dev/stdout, and may already hold something.
  stream_ = unfinished_.empty() ? std::fopen(path_.c_str(), "ab") : std::fopen(unfinished_.c_str(), "wb");
  if (stream_ == nullptr) fail<InputError>("cannot write {}: {}", path_, std::strerror(errno));
  if (unfinished_.empty()) return;
  flock(fileno(stream_), LOCK_EX | LOCK_NB);
  copy_permissions(target_, unfinished_);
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
      (fsync(fileno(stream_)) != 0 || std::rename(unfinished_.c_str(), target_.c_str()) != 0))
    failed();
}

}  // namespace shardgrad::detail
