#pragma once

// The files that hold a checkpoint's values. HDF5 lays out contiguous data sets; their bytes are then written
// and read directly, so every error is ours to report, and no damaged byte ever reaches HDF5's parser.

#include "shardgrad/core/base/file.h"
#include "shardgrad/io/checkpoint/manifest.h"

namespace shardgrad::detail {

class PartWriter {
 public:
  struct Dataset {
    std::string path;
    Shape shape;
    StoredType type;
  };

  /// If the caller will wait for the sync, the disk starts on the first bytes while later ones are gathered.
  PartWriter(const std::filesystem::path& path, const std::string& identity,
             const std::vector<Dataset>& datasets, Index checked_bytes, bool is_awaited);

  /// Every byte of a data set is written once, in any order. Threads may call it together.
  void write(const std::string& dataset, Index offset, std::span<const std::byte> bytes);
  /// The entry has no ranges yet, and the file is not synced.
  PartEntry finish();
  const File& file() const { return file_; }

 private:
  struct Chunk {
    std::atomic<Index> written = 0;
    std::vector<std::uint64_t> checksums;
  };

  File file_;
  PartEntry entry_;
  bool is_awaited_;
  std::mutex writing_;
  std::map<std::string, std::vector<Chunk>> chunks_;
  std::atomic<Index> finished_chunks_ = 0;
};

/// Damage is an `InputError` that names the file.
class PartReader {
 public:
  /// The entry must outlive the reader. It opens the file unless it is given one.
  PartReader(const std::filesystem::path& folder, const PartEntry& entry, File opened = {});

  const File& file() const { return file_; }

  /// Checks all bytes that are not values.
  void check_frame() const;
  /// Checks all that are.
  void check_values();
  /// Checks the chunks that it touches.
  void read(const std::string& dataset, Index offset, std::span<std::byte> out);

 private:
  struct Cached {
    Index chunk = -1;
    std::vector<std::byte> bytes;
  };

  void read_chunk(const std::string& dataset, Index chunk, std::span<std::byte> out) const;

  std::string path_;
  const PartEntry* entry_;
  File file_;
  std::map<std::string, Cached> cache_;
};

}  // namespace shardgrad::detail
