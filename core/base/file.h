#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// Owns a file descriptor. Every failure throws an error that names the file. Threads may read together.
class File {
 public:
  File() = default;
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(name_, other.name_);
    return *this;
  }
  ~File();

  /// For reading; a folder will do for `sync`. Failing to open is an `InputError`.
  static File open(const std::filesystem::path& path);
  /// For reading and writing; made if absent, and not emptied.
  static File open_writable(const std::filesystem::path& path);
  /// A file without a name, which vanishes when closed, however the process ends.
  static File scratch(const std::filesystem::path& folder);

  int descriptor() const { return descriptor_; }
  Index size() const;

  /// Reads up to `bytes`, fewer only at the end of the file.
  Index read_some(Index offset, void* out, Index bytes) const;
  /// Reads exactly `bytes`.
  void read(Index offset, void* out, Index bytes) const;
  std::string read_text(Index offset, Index most_bytes) const;
  void write(Index offset, const void* data, Index bytes) const;
  void write(Index offset, std::string_view text) const { write(offset, text.data(), std::ssize(text)); }
  void truncate(Index bytes) const;
  void sync() const;
  /// Asks the kernel to start reading ahead, or writing out, without waiting for it.
  void will_read(Index offset, Index bytes) const;
  void start_writeback() const;

 private:
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  [[noreturn]] void failed(std::string_view action) const;

  int descriptor_ = -1;
  std::string name_;
};

/// $TMPDIR, or /var/tmp, since /tmp is often held in memory.
std::filesystem::path scratch_folder();

/// Replaces a file's contents all at once, and durably.
void write_atomically(const std::filesystem::path& path, std::string_view text);

}  // namespace shardgrad::detail
