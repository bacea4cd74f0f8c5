#include "shardgrad/io/sources/packed/packed_source.h"

#include <unordered_map>
#include <unordered_set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/scan.h"

namespace shardgrad::detail {

void tell_names_apart(std::vector<std::string>& names, const std::string& table) {
  std::unordered_map<std::string, int> counts;
  std::unordered_set<std::string> seen;
  for (const std::string& name : names) {
    if (!name.empty() && !seen.insert(name).second)
      fail<InputError>("two columns of {} are called {}; rename one", table, quote(name));
    ++counts[lower(name)];
  }
  for (std::string& name : names) {
    const std::string plain = lower(name);
    if (name.empty() || counts[plain] == 1) continue;
    std::vector<std::string> capitals;
    for (std::size_t at = 0; at < name.size(); ++at) {
      if (name[at] != plain[at]) capitals.push_back(std::to_string(at + 1));
    }
    name += "#" + joined(capitals, ".");
  }
}

void add_column(Part& part, std::string name, const ColumnType& type) {
  tidy_text(name);
  const std::size_t cell = part.names.size();
  if (part.width == kMostColumns)
    fail<InputError>("{} has more columns than the limit of {}", part.name, kMostColumns);
  part.names.push_back(std::move(name));
  ++part.width;
  part.arrow_formats.push_back(type.arrow_format);
  if (!type.unreadable.empty()) part.unreadable[cell] = type.unreadable;
  if (type.is_category) part.category_cells.push_back(cell);
  if (type.has_lists || type.has_floats || type.has_times) part.typed_cells.push_back(cell);
  if (type.has_lists) (type.has_floats ? part.vector_cells : part.list_cells).push_back(cell);
}

std::uint32_t PackedSource::part_of(Index row) const {
  return static_cast<std::uint32_t>(std::ranges::upper_bound(all_.part_starts, row) -
                                    all_.part_starts.begin() - 1);
}

std::vector<PackedRun> PackedSource::runs_of(RowRange range) const {
  constexpr std::uint32_t kMostJoinedBytes = 1 << 30;
  std::vector<PackedRun> joined;
  if (range.begin >= std::min(range.end, size())) return joined;
  auto run = std::ranges::upper_bound(all_.runs, range.begin, {}, &PackedRun::first_row) - 1;
  for (; run != all_.runs.end() && run->first_row < range.end; ++run) {
    PackedRun* const last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && last->store == run->store && last->offset + last->bytes == run->offset &&
        last->bytes < kMostJoinedBytes && part_of(last->first_row) == part_of(run->first_row)) {
      last->bytes += run->bytes;
    } else {
      joined.push_back(*run);
    }
  }
  return joined;
}

void PackedSource::read(std::span<const RowRange> ranges, RowBuffer& buffer) const {
  std::vector<std::pair<PackedRun, RowRange>> reads;
  Index total = kScanPadding;
  for (const RowRange& range : ranges) {
    for (const PackedRun& run : runs_of(range)) {
      reads.emplace_back(run, range);
      total += run.bytes;
    }
  }
  char* bytes = buffer.reset(total);
  for (const auto& [run, range] : reads) {
    all_.stores[run.store].read(run.offset, bytes, run.bytes);
    const std::uint32_t part = part_of(run.first_row);
    const char* at = bytes;
    bytes += run.bytes;
    for (Index number = run.first_row; at < bytes && number < range.end; ++number) {
      std::uint32_t row_size = 0;
      std::memcpy(&row_size, at, sizeof row_size);
      at += sizeof row_size;
      if (number >= range.begin) buffer.rows.push_back({at, row_size, part, number});
      at += row_size;
    }
  }
}

void PackedSource::read_ahead(RowRange range) const {
  for (const PackedRun& run : runs_of(range)) all_.stores[run.store].will_read(run.offset, run.bytes);
}

std::string PackedSource::place_of(const Row& row) const {
  return fmt::format("{}, row {}", all_.parts[row.part].name, row.number - all_.part_starts[row.part] + 1);
}

Dataset pack_table(const std::function<Part(RowPacker&)>& fill) {
  RunStore store{File::in_memory()};
  RowPacker packer(store, 0, kSampleRunRows);
  Part part = fill(packer);
  tell_names_apart(part.names, part.name);
  if (packer.next_row() == 0) fail<InputError>("{} is empty: it holds no rows of data", part.name);
  std::vector<PackedRun> runs = packer.finish();

  part.packed_width = part.names.size();
  if (part.fingerprint == 0) {
    part.fingerprint = hash_text(joined(part.names, "\n"));
    constexpr Index kBytesPerHash = Index{256} << 10;
    for (Index offset = 0; offset < store.size; offset += kBytesPerHash)
      part.fingerprint = hash_text(store.file.read_text(offset, std::min(kBytesPerHash, store.size - offset)),
                                   part.fingerprint);
  }
  return Dataset().opened_as(std::make_shared<PackedSource>(
      PackedSource::Contents{{std::move(part)}, {0, packer.next_row()}, std::move(runs), {store.file}}));
}

}  // namespace shardgrad::detail
