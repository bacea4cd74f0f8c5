#include "shardgrad/io/checkpoint/part_file.h"

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad::detail {
namespace {

constexpr Index kChecksumBytes = sizeof(std::uint64_t);
// The disk then works while the next pieces are gathered, instead of all at the final sync.
constexpr Index kWritebackBytes = Index{16} << 20;

Index chunks_of(Index bytes) { return (bytes + kChunkBytes - 1) / kChunkBytes; }

std::uint64_t frame_checksum(const File& file, const PartEntry& entry) {
  std::map<Index, Index> holes{{entry.size, 0}};
  for (const auto& [path, extent] : entry.extents) {
    if (extent.bytes > 0) holes[extent.offset] = extent.bytes;
  }
  std::uint64_t checksum = 0;
  Index at = 0;
  for (const auto& [offset, bytes] : holes) {
    if (offset > at) checksum = hash_text(file.read_text(at, offset - at), checksum);
    at = offset + bytes;
  }
  return checksum;
}

}  // namespace

PartWriter::PartWriter(const std::filesystem::path& path, const std::string& identity,
                       const std::vector<Dataset>& datasets) {
  entry_.file = path.filename();
  Hdf5File layout = Hdf5File::create(path);
  layout.write_attribute("format_version", kFormatVersion);
  layout.write_attribute("identity", identity);
  for (const Dataset& dataset : datasets) {
    const Index bytes = dataset.shape.size() * size_of(dataset.dtype);
    entry_.extents[dataset.path] = {
        layout.allocate(dataset.path, dataset.shape, dataset.dtype), bytes,
        layout.allocate("/checksums" + dataset.path, {chunks_of(bytes)}, DType::int64)};
  }
  layout.close();
  file_ = File::open_writable(path);
}

void PartWriter::write_chunk(const Extent& extent, Stream& stream, std::span<const std::byte> chunk) {
  const std::uint64_t checksum = hash_bytes(chunk.data(), chunk.size());
  file_.write(extent.checksums + stream.written / kChunkBytes * kChecksumBytes, &checksum, kChecksumBytes);
  file_.write(extent.offset + stream.written, chunk.data(), std::ssize(chunk));
  stream.written += std::ssize(chunk);
  since_writeback_ += std::ssize(chunk);
  if (since_writeback_ < kWritebackBytes) return;
  file_.start_writeback();
  since_writeback_ = 0;
}

void PartWriter::append(const std::string& dataset, std::span<const std::byte> bytes) {
  const Extent& extent = entry_.extents.at(dataset);
  Stream& stream = streams_[dataset];
  if (stream.written + std::ssize(stream.waiting) + std::ssize(bytes) > extent.bytes)
    fail("{}: too many bytes for {}", entry_.file, dataset);
  while (!bytes.empty()) {
    const std::size_t chunk = std::min(kChunkBytes, extent.bytes - stream.written);
    const std::span<const std::byte> taken =
        bytes.first(std::min(bytes.size(), chunk - stream.waiting.size()));
    bytes = bytes.subspan(taken.size());
    if (taken.size() == chunk) {
      write_chunk(extent, stream, taken);
      continue;
    }
    stream.waiting.insert(stream.waiting.end(), taken.begin(), taken.end());
    if (stream.waiting.size() < chunk) continue;
    write_chunk(extent, stream, stream.waiting);
    stream.waiting.clear();
  }
  if (stream.written == extent.bytes) stream.waiting.shrink_to_fit();
}

PartEntry PartWriter::finish() {
  for (const auto& [path, extent] : entry_.extents) {
    if (streams_[path].written != extent.bytes) fail("{}: too few bytes for {}", entry_.file, path);
  }
  file_.sync();
  entry_.size = file_.size();
  entry_.frame_checksum = frame_checksum(file_, entry_);
  return entry_;
}

PartReader::PartReader(const std::filesystem::path& folder, const PartEntry& entry, File opened)
    : path_(folder / entry.file), entry_(&entry), file_(std::move(opened)) {
  if (file_) return;
  if (!std::filesystem::exists(path_)) fail<InputError>("{} is missing", path_);
  file_ = File::open(path_);
  if (file_.size() != entry.size)
    fail<InputError>("{} is damaged: it has {} bytes, not {}", path_, file_.size(), entry.size);
}

void PartReader::check_frame() const {
  if (frame_checksum(file_, *entry_) != entry_->frame_checksum)
    fail<InputError>("{} is damaged, or belongs to another checkpoint", path_);
}

void PartReader::check_values() {
  std::vector<std::byte> buffer(kChunkBytes);
  for (const auto& [dataset, extent] : entry_->extents) {
    for (Index at = 0; at < extent.bytes; at += kChunkBytes)
      read_chunk(dataset, at / kChunkBytes,
                 std::span(buffer).first(std::min(kChunkBytes, extent.bytes - at)));
  }
}

void PartReader::read_chunk(const std::string& dataset, Index chunk, std::span<std::byte> out) const {
  check_stop();
  const Extent& extent = entry_->extents.at(dataset);
  std::uint64_t checksum = 0;
  try {
    file_.read(extent.checksums + chunk * kChecksumBytes, &checksum, kChecksumBytes);
    file_.read(extent.offset + chunk * kChunkBytes, out.data(), std::ssize(out));
  } catch (const Error& error) {
    throw InputError(error.what());  // a bad sector is damage too
  }
  if (hash_bytes(out.data(), out.size()) != checksum)
    fail<InputError>("{} is damaged: chunk {} of {} does not match its checksum", path_, chunk, dataset);
}

void PartReader::read(const std::string& dataset, Index offset, std::span<std::byte> out) {
  const Index size = entry_->extents.at(dataset).bytes;
  if (offset + std::ssize(out) > size) fail<InputError>("{} is damaged: {} is too short", path_, dataset);
  while (!out.empty()) {
    const Index chunk = offset / kChunkBytes, chunk_size = std::min(kChunkBytes, size - chunk * kChunkBytes);
    const Index count = std::min(std::ssize(out), chunk_size - offset % kChunkBytes);
    if (count == chunk_size) {
      read_chunk(dataset, chunk, out.first(count));
    } else {
      Cached& cached = cache_[dataset];
      if (cached.chunk != chunk) {
        cached.bytes.resize(chunk_size);
        read_chunk(dataset, chunk, cached.bytes);
        cached.chunk = chunk;
      }
      std::copy_n(cached.bytes.begin() + offset % kChunkBytes, count, out.begin());
    }
    out = out.subspan(count);
    offset += count;
  }
}

}  // namespace shardgrad::detail
