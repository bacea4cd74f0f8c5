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
    DType dtype;
  };

  PartWriter(const std::filesystem::path& path, const std::string& identity,
             const std::vector<Dataset>& datasets);

  /// Each data set is written from start to end.
  void append(const std::string& dataset, std::span<const std::byte> bytes);
  /// Syncs the file. The entry has no ranges yet.
  PartEntry finish();

 private:
  struct Stream {
    Index written = 0;
    std::vector<std::byte> waiting;  // less than a chunk
  };

  void write_chunk(const Extent& extent, Stream& stream, std::span<const std::byte> chunk);

  File file_;
  PartEntry entry_;
  std::map<std::string, Stream> streams_;
  Index since_writeback_ = 0;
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
