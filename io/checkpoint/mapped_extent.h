#pragma once

#include <atomic>

#include "shardgrad/core/base/prefetch.h"
#include "shardgrad/io/checkpoint/manifest.h"

namespace shardgrad::detail {

/// For a program that owns its signals. A file that is cut or fails during a `read_mapped` then gives an
/// error, where it would end the process with SIGBUS.
void catch_mapping_faults();

/// Differs whenever a file's mapped bytes may have changed. Never 0.
using FileState = std::uint32_t;

/// A data set of a part, mapped. Each stretch of bytes is held against its checksum when it is first read.
/// Threads may read together.
class MappedExtent {
 public:
  MappedExtent(const File& file, const std::string& path, const PartEntry& part, const std::string& dataset);
  MappedExtent(const MappedExtent&) = delete;
  MappedExtent& operator=(const MappedExtent&) = delete;
  ~MappedExtent();

  /// Only within `read_mapped`, which gives the state of its file. Throws `DamagedCheckpoint`.
  const std::byte* at(Index offset, Index bytes, FileState state) const {
    for (Index stretch = offset >> shift_; stretch <= (offset + bytes - 1) >> shift_; ++stretch) {
      if (checked_in_[stretch].load(std::memory_order_relaxed) != state) check(stretch, state);
    }
    return bytes_ + offset;
  }
  /// Always inlined, as its callers must be: GCC drops a call whose only effect is a prefetch.
  [[gnu::always_inline]] void prefetch(Index offset) const { prefetch_far(bytes_ + offset); }

 private:
  void check(Index stretch, FileState state) const;

  std::string name_;
  std::span<std::byte> pages_;
  const std::byte* bytes_ = nullptr;
  Index size_;
  int shift_;
  std::vector<std::uint64_t> checksums_;
  mutable std::vector<std::atomic<FileState>> checked_in_;
};

struct MappedFile {
  File file;
  std::string path;
  Index size;
};

/// Calls `read` with the state of each file, and again if one was written to meanwhile. Throws
/// `DamagedCheckpoint` unless they come to rest at their sizes.
void read_mapped(std::span<const MappedFile> files,
                 const std::function<void(std::span<const FileState>)>& read);

}  // namespace shardgrad::detail
