#include "shardgrad/io/checkpoint/manifest.h"

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr Index kUserBlock = 512;

// The user block, which HDF5 skips, holds a checksum of the rest of the file.
std::string user_block_for(const File& file) {
  std::string block =
      fmt::format("shardgrad manifest xxh3 {:016x}\n", hash_text(file.read_text(kUserBlock, file.size())));
  block.resize(kUserBlock, '\0');
  return block;
}

std::vector<VirtualRows> sources_of(const Manifest& manifest, const VariableEntry& variable) {
  std::vector<VirtualRows> sources;
  Index keys = 0;
  for (const PartEntry& part : manifest.parts) {
    const auto ranges = part.ranges.find(variable.name);
    if (ranges == part.ranges.end()) continue;
    Index stored = 0, at = 0;
    for (const Range& range : ranges->second) stored += range.count;
    if (variable.dynamic()) {
      sources.push_back({part.file, stored, 0, std::exchange(keys, keys + stored), stored});
      continue;
    }
    for (const Range& range : ranges->second)
      sources.push_back({part.file, stored, std::exchange(at, at + range.count), range.first, range.count});
  }
  return sources;
}

}  // namespace

std::vector<DatasetEntry> VariableEntry::row_datasets() const {
  const Shape row = shape.rank() == 0 ? shape : shape.from(1);
  std::vector<DatasetEntry> datasets{{path("values"), {dtype, is_quantized}, row}};
  for (const SlotColumn& slot : slots)
    datasets.push_back(
        {path("slots/" + slot.name), {dtype}, slot.width == row.size() ? row : Shape{slot.width}});
  if (dynamic()) datasets.push_back({path("keys"), {DType::int64}, {}});
  if (!usage.empty()) datasets.push_back({path("state/usage"), {DType::int32}, {}});
  if (is_quantized) datasets.push_back({path("scales"), {DType::float32}, {}});
  return datasets;
}

File write_manifest(const fs::path& folder, const Manifest& manifest) {
  const fs::path path = folder / kManifestName;
  Hdf5File file = Hdf5File::create(path, kUserBlock);
  file.write_attribute("format_version", manifest.version);
  file.write_attribute("step", manifest.step);
  file.write_attribute("identity", manifest.identity);
  file.write_text("/index", manifest.to_json());
  for (const VariableEntry& variable : manifest.variables) {
    const std::vector<VirtualRows> sources = sources_of(manifest, variable);
    Index rows = variable.shape.rank() == 0 ? 1 : variable.shape[0];
    // With increments there are more rows than keys.
    if (variable.dynamic() && !sources.empty()) rows = sources.back().first + sources.back().count;
    for (const DatasetEntry& dataset : variable.row_datasets())
      file.write_virtual(dataset.path, variable.dataset_shape(dataset, rows), dataset.type, sources);
  }
  file.close();
  File raw = File::open_writable(path);
  raw.write(0, user_block_for(raw));
  return raw;
}

std::string read_manifest(const fs::path& folder) {
  const fs::path path = folder / kManifestName;
  if (!fs::is_directory(folder)) fail<InputError>("there is no checkpoint or model at {}", folder.string());
  if (!fs::exists(path)) fail<DamagedCheckpoint>("{} is missing", path.string());
  const File raw = File::open(path);
  const bool intact = raw.read_text(0, kUserBlock) == user_block_for(raw);
  Index version = 0;
  std::string index;
  try {
    // Even if damaged, since a later format may check itself in another way.
    const Hdf5File file = Hdf5File::open(path);
    version = file.read_attribute("format_version");
    if (intact && version <= kFormatVersion) index = file.read_text("/index");
  } catch (const Error& error) {
    fail<DamagedCheckpoint>("{} is damaged: {}", path.string(), error.what());
  }
  if (version > kFormatVersion) {
    fail<InputError>(
        "{} has format version {}, but this release reads versions up to {}; use a newer Shardgrad",
        path.string(), version, kFormatVersion);
  }
  if (!intact) fail<DamagedCheckpoint>("{} is damaged: its checksum does not match", path.string());
  return index;
}

}  // namespace shardgrad::detail
