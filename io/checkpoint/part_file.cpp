#include "shardgrad/io/checkpoint/part_file.h"

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad::detail {
namespace {

constexpr Index kChecksumBytes = sizeof(std::uint64_t);
constexpr Index kChunksPerWriteback = 16;

Index pieces_of(Index bytes, Index piece) { return (bytes + piece - 1) / piece; }

std::vector<std::uint64_t> checksums_of(const std::byte* chunk, Index size, const PartEntry& entry) {
  std::vector<std::uint64_t> checksums;
  for (Index at = 0; at < size; at += entry.checked_bytes)
    checksums.push_back(hash_bytes(chunk + at, std::min(entry.checked_bytes, size - at)));
  return checksums;
}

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
                       const std::vector<Dataset>& datasets, Index checked_bytes, bool is_awaited)
    : is_awaited_(is_awaited) {
  entry_.file = path.filename();
  entry_.checked_bytes = checked_bytes;
  Hdf5File layout = Hdf5File::create(path);
  layout.write_attribute("format_version", kFormatVersion);
  layout.write_attribute("identity", identity);
  for (const Dataset& dataset : datasets) {
    const Index bytes = dataset.shape.size() * dataset.type.bytes();
    entry_.extents[dataset.path] = {
        layout.allocate(dataset.path, dataset.shape, dataset.type), bytes,
        layout.allocate("/checksums" + dataset.path, {pieces_of(bytes, checked_bytes)}, {DType::int64})};
    chunks_.emplace(dataset.path, pieces_of(bytes, kChunkBytes));
  }
  layout.close();
  file_ = File::open_writable(path);
}

// Whoever completes a chunk reads it back for its checksum, while it is still in cache.
void PartWriter::write(const std::string& dataset, Index offset, std::span<const std::byte> bytes) {
  const Extent& extent = entry_.extents.at(dataset);
  const Index end = offset + std::ssize(bytes);
  if (end > extent.bytes) fail("{}: too many bytes for {}", entry_.file, dataset);
  {
    // The kernel takes one writer of a file at a time, and would let the others spin.
    const std::scoped_lock lock(writing_);
    file_.write(extent.offset + offset, bytes.data(), std::ssize(bytes));
  }
  for (Index chunk = offset / kChunkBytes; offset < end && chunk * kChunkBytes < end; ++chunk) {
    const Index start = chunk * kChunkBytes, size = std::min(kChunkBytes, extent.bytes - start);
    Chunk& state = chunks_.at(dataset)[chunk];
    if ((state.written += std::min(end, start + size) - std::max(offset, start)) < size) continue;
    Tensor whole = Tensor::empty({kChunkBytes / 4});
    file_.read(extent.offset + start, whole.bytes(), size);
    state.checksums = checksums_of(whole.bytes(), size, entry_);
    if (++finished_chunks_ % kChunksPerWriteback == 0 && is_awaited_) file_.start_writeback();
  }
}

PartEntry PartWriter::finish() {
  for (const auto& [path, chunks] : chunks_) {
    const Extent& extent = entry_.extents.at(path);
    Index written = 0;
    std::vector<std::uint64_t> checksums;
    for (const Chunk& chunk : chunks) {
      written += chunk.written;
      checksums.insert(checksums.end(), chunk.checksums.begin(), chunk.checksums.end());
    }
    if (written != extent.bytes) fail("{}: too few bytes for {}", entry_.file, path);
    file_.write(extent.checksums, checksums.data(), std::ssize(checksums) * kChecksumBytes);
  }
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
  std::vector<std::uint64_t> checksums(pieces_of(std::ssize(out), entry_->checked_bytes));
  try {
    file_.read(extent.checksums + chunk * (kChunkBytes / entry_->checked_bytes) * kChecksumBytes,
               checksums.data(), std::ssize(checksums) * kChecksumBytes);
    file_.read(extent.offset + chunk * kChunkBytes, out.data(), std::ssize(out));
  } catch (const Error& error) {
    throw InputError(error.what());  // a bad sector is damage too
  }
  if (checksums_of(out.data(), std::ssize(out), *entry_) != checksums)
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
