// A part has a dynamic table's keys in the order of their hashes, and those are spread evenly. So a hash's
// distance from another tells how many keys lie between them, to about the root of that number. Two such
// guesses from a sector's start end within a few cache lines, and a scan does the rest.

#include "shardgrad/io/checkpoint/mapped_rows.h"

#include <cstring>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/rows/key_index.h"
#include "shardgrad/io/checkpoint/mapped_extent.h"
#include "shardgrad/io/checkpoint/quantize.h"

namespace shardgrad::detail {
namespace {

class RowsInParts final : public MappedRows {
 public:
  RowsInParts(const Table& table, const VariableEntry& saved, const Manifest& manifest,
              const std::filesystem::path& folder, std::span<const File> files)
      : saved_(saved), width_(table.width()), row_bytes_(saved.row_datasets().front().row_bytes()) {
    const std::vector<Range> own = table.local_ranges();
    if (own.empty()) return;
    const auto is_own = [&](const Range& range) {
      return !saved.dynamic() || (range.first >= own.front().first && range.first <= own.back().first);
    };
    for (std::size_t p = 0; p < files.size(); ++p) {
      const PartEntry& part = manifest.parts[p];
      const auto ranges = part.ranges.find(saved.name);
      if (ranges == part.ranges.end() || std::ranges::none_of(ranges->second, is_own)) continue;
      for (Index start = 0; const Range& range : ranges->second)
        runs_.push_back({range, files_.size(), std::exchange(start, start + range.count)});
      const MappedFile& file = files_.emplace_back(MappedFile{files[p], folder / part.file, part.size});
      Extents& extents = extents_.emplace_back();
      extents.values = std::make_unique<MappedExtent>(file.file, file.path, part, saved.path("values"));
      if (saved.dynamic())
        extents.keys = std::make_unique<MappedExtent>(file.file, file.path, part, saved.path("keys"));
      if (saved.is_quantized)
        extents.scales = std::make_unique<MappedExtent>(file.file, file.path, part, saved.path("scales"));
    }
    std::ranges::sort(runs_, {}, &Run::first);
  }

  Index rows_in(Index sector) const override { return run_of(sector).count; }

  void read(std::span<const Index> ids, std::byte* out, std::uint32_t* rows) const override {
    constexpr std::size_t kIdsAtOnce = 64;  // whose cache misses overlap
    const Index row_bytes = width_ * size_of(saved_.dtype);
    read_mapped(files_, [&](States states) {
      std::array<Place, kIdsAtOnce> places;
      for (std::size_t first = 0; first < ids.size(); first += kIdsAtOnce) {
        const std::span<const Index> some = ids.subspan(first, std::min(kIdsAtOnce, ids.size() - first));
        saved_.dynamic() ? search(some, states, places.data()) : count_to(some, places.data());
        for (std::size_t i = 0; i < some.size(); ++i) {
          rows[first + i] = places[i].run == nullptr ? 0 : first + i + 1;
          if (places[i].run != nullptr) copy(places[i], 1, states, out + (first + i) * row_bytes);
        }
      }
    });
  }

  Piece piece(const Range& range, Index skipped, Index most_rows) const override {
    check_stop();
    const Run& run = run_of(saved_.dynamic() ? range.first : range.first + skipped);
    const Place first{&run, saved_.dynamic() ? skipped : range.first + skipped - run.first};
    const Index count = std::min({most_rows, range.count - skipped, run.count - first.row});
    Piece piece{consecutive_ids(range.first + skipped, count),
                {Tensor::empty({count, width_}, saved_.dtype)}};
    read_mapped(files_, [&](States states) {
      copy(first, count, states, piece.columns[0].bytes());
      for (Index i = 0; saved_.dynamic() && i < count; ++i)
        piece.ids.data<Index>()[i] = key_at({&run, first.row + i}, states);
    });
    return piece;
  }

 private:
  using States = std::span<const FileState>;
  struct Run : Range {
    std::size_t part;
    Index start;  // among the part's rows
  };
  struct Place {
    const Run* run;  // null for an absent key
    Index row;       // within it
  };
  struct Extents {
    std::unique_ptr<MappedExtent> values, keys, scales;
  };

  // The mapped sectors are consecutive.
  const Run& run_of(Index sector_or_row) const {
    if (saved_.dynamic()) return runs_.at(sector_or_row - runs_.front().first);
    return *(std::ranges::upper_bound(runs_, sector_or_row, {}, &Run::first) - 1);
  }

  Index key_at(const Place& place, States states) const {
    const auto& [run, row] = place;
    Index key = 0;
    std::memcpy(&key,
                extents_[run->part].keys->at((run->start + row) * sizeof key, sizeof key, states[run->part]),
                sizeof key);
    return key;
  }

  [[gnu::always_inline]] void prefetch_row(const Place& place) const {
    const Extents& extents = extents_[place.run->part];
    const Index row = place.run->start + place.row;
    extents.values->prefetch(row * row_bytes_);
    extents.values->prefetch((row + 1) * row_bytes_ - 1);
    if (extents.scales) extents.scales->prefetch(row * Index{sizeof(float)});
  }

  void count_to(std::span<const Index> ids, Place* places) const {
    for (const Index id : ids) {
      const Run& run = run_of(id);
      prefetch_row(*places++ = {&run, id - run.first});
    }
  }

  void search(std::span<const Index> keys, States states, Place* places) const {
    const auto move_towards = [&](Index key, std::uint64_t from_hash, Place& place) {
      constexpr double kSectorsOfOneHash = kSectors * 0x1p-64;
      const auto& run = *place.run;
      const double share =
          static_cast<double>(static_cast<Index>(scramble(key) - from_hash)) * kSectorsOfOneHash;
      place.row = std::clamp<Index>(place.row + static_cast<Index>(share * static_cast<double>(run.count)), 0,
                                    run.count - 1);
      extents_[run.part].keys->prefetch((run.start + place.row) * Index{sizeof key});
    };
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const Run& sector = run_of(sector_of(scramble(keys[i])));
      places[i] = {sector.count > 0 ? &sector : nullptr, 0};
      if (sector.count > 0)
        move_towards(keys[i], static_cast<std::uint64_t>(sector.first) << (64 - kSectorBits), places[i]);
    }
    for (int guess = 0; guess < 2; ++guess) {
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (places[i].run != nullptr) move_towards(keys[i], scramble(key_at(places[i], states)), places[i]);
      }
    }
    for (std::size_t i = 0; i < keys.size(); ++i) {
      Place& place = places[i];
      if (place.run == nullptr) continue;
      const std::uint64_t hash = scramble(keys[i]);
      std::uint64_t found = scramble(key_at(place, states));
      while (found < hash && place.row + 1 < place.run->count)
        found = scramble(key_at({place.run, ++place.row}, states));
      while (found > hash && place.row > 0) found = scramble(key_at({place.run, --place.row}, states));
      found == hash ? prefetch_row(place) : void(place.run = nullptr);
    }
  }

  void copy(const Place& first, Index count, States states, std::byte* out) const {
    const Extents& extents = extents_[first.run->part];
    const FileState state = states[first.run->part];
    const Index row = first.run->start + first.row, scale_bytes = sizeof(float);
    const std::byte* values = extents.values->at(row * row_bytes_, count * row_bytes_, state);
    if (!extents.scales) return void(std::memcpy(out, values, count * row_bytes_));
    dequantize(values, extents.scales->at(row * scale_bytes, count * scale_bytes, state), count, width_,
               reinterpret_cast<float*>(out));
  }

  VariableEntry saved_;
  Index width_, row_bytes_;  // as stored
  std::vector<Run> runs_;
  // Both by part.
  std::vector<MappedFile> files_;
  std::vector<Extents> extents_;
};

}  // namespace

std::shared_ptr<const MappedRows> map_rows(const Table& table, const VariableEntry& saved,
                                           const Manifest& manifest, const std::filesystem::path& folder,
                                           std::span<const File> files) {
  return std::make_shared<RowsInParts>(table, saved, manifest, folder, files);
}

}  // namespace shardgrad::detail
