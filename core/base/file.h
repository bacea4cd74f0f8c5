#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// An open file, or a window on one. Copies share the descriptor, which the last of them closes. Every
/// failure throws an error that names the file. Threads may read together.
class File {
 public:
  File() = default;

  /// For reading; a folder will do for `sync`. Failing to open is an `InputError`.
  static File open(const std::filesystem::path& path);
  /// For reading and writing; made if absent, and not emptied.
  static File open_writable(const std::filesystem::path& path);
  /// A file without a name, which vanishes when closed, however the process ends.
  static File scratch(const std::filesystem::path& folder);
  /// The same in memory.
  static File in_memory();

  /// For reading: `size` bytes from `offset`, as if they were the whole file.
  File window(Index offset, Index size) const;

  explicit operator bool() const { return handle_ != nullptr; }
  int descriptor() const;
  Index size() const;

  /// Changes when the file is written to, or when another takes its place.
  struct Stamp {
    std::uint64_t inode = 0;
    Index size = 0;
    Index modified = 0;  ///< in nanoseconds

    bool operator==(const Stamp&) const = default;
  };
  Stamp stamp() const;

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
  struct Handle;

  File(int descriptor, std::string name);
  [[noreturn]] void failed(std::string_view action) const;

  std::shared_ptr<const Handle> handle_;
  Index window_start_ = 0;
  std::optional<Index> window_size_;
};

/// $TMPDIR, or /var/tmp, since /tmp is often held in memory.
std::filesystem::path scratch_folder();

/// The file or folder that writing to `path` would reach through links. It need not exist.
std::filesystem::path link_target(std::filesystem::path path);

/// Gives `to` the mode, owner and access list of `from`, if that exists, and as far as this process may.
void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to);

/// Replaces a file's contents all at once, and durably.
void write_atomically(const std::filesystem::path& name, std::string_view text);

}  // namespace shardgrad::detail
