#pragma once

// What manifest.h5 says about a checkpoint. docs/formats.md describes the format.

#include <map>
#include <string>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad::detail {

constexpr int kFormatVersion = 2;
constexpr std::string_view kManifestName = "manifest.h5";
/// Data sets are written and read in chunks, each of which has one checksum or several.
constexpr Index kChunkBytes = Index{1} << 20;
/// For one checksum of a model, where a lookup checks all these bytes to read one row.
constexpr Index kCheckedBytesOfModel = Index{16} << 10;

struct DatasetEntry {
  std::string path;
  StoredType type;
  Shape row_shape;

  Index row_bytes() const { return row_shape.size() * type.bytes(); }
};

struct VariableEntry {
  std::string name;
  std::string kind;  ///< replicated, sharded or dynamic
  Shape shape;       ///< with the number of keys
  DType dtype = DType::float32;
  DType key_type = DType::int64;
  bool trainable = true;
  std::vector<double> default_row;
  std::vector<SlotColumn> slots;
  std::string usage;  ///< what eviction keeps for each row: step, count, or nothing
  bool sketch = false;
  bool is_quantized = false;

  bool dynamic() const { return kind == "dynamic"; }
  std::string path(std::string_view part) const { return fmt::format("/variables/{}/{}", name, part); }
  /// Those with an entry for each row: the values, each slot, and then keys, and usage or scales, if there
  /// are any.
  std::vector<DatasetEntry> row_datasets() const;
  /// For `rows` of its rows.
  Shape dataset_shape(const DatasetEntry& dataset, Index rows) const {
    return shape.rank() == 0 ? Shape{} : Shape{rows} + dataset.row_shape;
  }
};

/// Where a data set's bytes lie in its part.
struct Extent {
  Index offset = 0;
  Index bytes = 0;
  Index checksums = 0;  ///< the offset of its first checksum
};

struct PartEntry {
  std::string file;
  Index size = 0;
  /// Of all bytes outside `extents`, which include the checksums and the identity.
  std::uint64_t frame_checksum = 0;
  std::map<std::string, Extent> extents;
  std::map<std::string, std::vector<Range>> ranges;  ///< of each variable, in the order stored
  /// Its keys may be in earlier parts too, whose rows it then replaces.
  bool is_increment = false;
  Index checked_bytes = kChunkBytes;  ///< by each checksum

  std::string to_json() const;
  static PartEntry from_json(const std::string& text);
};

struct Manifest {
  int version = kFormatVersion;
  Index step = 0;
  std::string identity;
  std::vector<VariableEntry> variables;
  std::vector<PartEntry> parts;
  Metadata metadata;
  std::map<std::string, Index> optimizer_steps;

  std::string to_json() const;
  static Manifest from_json(const std::string& text);
};

/// Writes manifest.h5, and returns it for the caller to sync.
File write_manifest(const std::filesystem::path& folder, const Manifest& manifest);
/// The JSON inside manifest.h5. Throws `DamagedCheckpoint`, or `InputError` for a newer format.
std::string read_manifest(const std::filesystem::path& folder);

}  // namespace shardgrad::detail
