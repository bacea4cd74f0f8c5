// Copying a dynamic table's rows out and in, for checkpoints, exports and digests.

#include <cstring>

#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/core/rows/row_scan.h"
#include "shardgrad/dist/table/dynamic_table.h"

namespace shardgrad::detail {

std::vector<Range> DynamicTable::local_ranges() const {
  std::vector<Range> ranges;
  for (const Stripe& stripe : stripes_) {
    const KeyIndex& index = stripe.rows.index();
    for (Index sector = index.first_sector(); sector < index.end_sector(); ++sector) {
      ranges.push_back({sector, mapped ? mapped->rows_in(sector) : index.sector_size(sector)});
    }
  }
  return ranges;
}

std::vector<Range> DynamicTable::changed_ranges(std::uint32_t since) const {
  std::vector<Range> ranges = local_ranges();
  parallel_for(std::ssize(ranges), [&](Index i) {
    Index count = 0;
    stripes_[local_stripe(ranges[i].first)].rows.index().for_each(
        ranges[i].first, [&](const KeyIndex::Entry& entry) { count += entry.usage >= since ? 1 : 0; });
    ranges[i].count = count;
  });
  return ranges;
}

void DynamicTable::for_each_piece(const PieceScan& scan,
                                  const std::function<void(const Piece&)>& visit) const {
  if (mapped) return for_each_mapped_piece(scan, visit);
  const Index piece_rows = scan.piece_rows > 0 ? scan.piece_rows : piece_rows_of(*this);
  const std::vector<Range> all = local_ranges();
  const std::span ranges = scan.since == 0 ? std::span(all) : scan.changed;
  for_each_task(scan, std::ssize(stripes_), [&](Index stripe) {
    const RowStore& store = stripes_[stripe].rows;
    const KeyIndex& index = store.index();
    Index position = 0;
    for (const Range& sector : ranges) position += sector.first < index.first_sector() ? sector.count : 0;
    std::vector<KeyIndex::Entry> entries;
    std::vector<std::byte> staged;  // their rows, if some are on disk
    const auto flush = [&] {
      if (entries.empty()) return;
      Piece piece = piece_of(entries, store.has_disk_tier() ? staged.data() : store.row(0), scan.columns);
      piece.position = std::exchange(position, position + std::ssize(entries));
      visit(piece);
      entries.clear();
      staged.clear();
    };
    const auto add = [&](const KeyIndex::Entry& entry) {
      entries.push_back(entry);
      if (std::ssize(entries) == piece_rows) flush();
    };
    const auto stage = [&](const KeyIndex::Entry& entry, const std::byte* row) {
      staged.insert(staged.end(), row, row + store.row_bytes());
      add({entry.hash, static_cast<std::uint32_t>(entries.size()), entry.usage});
    };
    if (store.has_disk_tier() && scan.since == 0 && scan.one_in == 1) {
      scan_store(store, scan.order, stage);
      return flush();
    }
    std::vector<std::byte> row(store.row_bytes());
    for (Index sector = index.first_sector(); sector < index.end_sector(); ++sector) {
      if (sector % scan.one_in != 0) continue;
      index.for_each(sector, [&](const KeyIndex::Entry& entry) {
        if (entry.usage < scan.since) return;
        if (!store.has_disk_tier()) return add(entry);
        store.read(entry.row, row.data());
        stage(entry, row.data());
      });
    }
    flush();
  });
}

Piece DynamicTable::piece_of(std::span<const KeyIndex::Entry> entries, std::byte* first_row,
                             std::size_t columns) const {
  const Index count = std::ssize(entries);
  Piece piece{.ids = Tensor::empty({count}, DType::int64), .usage = Tensor::empty({count}, DType::int32)};
  std::vector<std::uint32_t> rows(count);
  for (Index i = 0; i < count; ++i) rows[i] = entries[i].row;
  std::ranges::transform(entries, piece.ids.data<Index>(), unscramble, &KeyIndex::Entry::hash);
  std::ranges::transform(entries, piece.usage.data<std::int32_t>(), [&](const KeyIndex::Entry& entry) {
    return static_cast<std::int32_t>(entry.usage) - usage_offset();
  });
  for (std::size_t c = 0; c < columns; ++c) {
    RowView view = column(0, c);
    view.base = first_row + column_offset(c) * size_of(about.dtype);
    gather_rows(view, rows,
                piece.columns.emplace_back(Tensor::empty({count, view.width}, about.dtype)).bytes());
  }
  return piece;
}

void DynamicTable::load(const Piece& piece) {
  require_in_memory();
  const std::span<const Index> keys = piece.ids.span<Index>();
  const std::int32_t* saved_usage =
      evicts() && piece.usage.defined() ? piece.usage.data<std::int32_t>() : nullptr;
  // As if used in the step before, since rows of the current step cannot be evicted.
  const auto last_use = static_cast<std::uint32_t>(ranks_by_frequency() ? 1 : about.context->step);
  const std::uint32_t fresh_usage = evicts() ? last_use : about.context->revision;
  const Index bytes = row_bytes();
  std::vector<RowView> views;
  std::vector<Index> offsets;
  for (std::size_t c = 0; c < piece.columns.size(); ++c) {
    views.push_back(column(0, c));
    offsets.push_back(column_offset(c) * size_of(about.dtype));
  }

  std::vector<Index> arriving(stripes_.size());
  for (const Index key : keys) ++arriving[local_stripe(sector_of(scramble(key)))];
  as_growth([&] {
    for (std::size_t i = 0; i < stripes_.size(); ++i) {
      stripes_[i].rows.start_round();
      stripes_[i].rows.make_space(arriving[i]);
    }
    for (Index i = 0; i < std::ssize(keys); ++i) {
      const std::uint64_t hash = scramble(keys[i]);
      RowStore& store = stripes_[local_stripe(sector_of(hash))].rows;
      const std::uint32_t number =
          store.insert(hash, saved_usage == nullptr ? fresh_usage : saved_usage[i] + usage_offset());
      std::memcpy(store.row(number), store.row(0), bytes);
      for (std::size_t c = 0; c < piece.columns.size(); ++c) {
        views[c].base = store.row(0) + offsets[c];
        if (piece.columns[c].defined())
          store_rows(views[c], {&number, 1}, piece.columns[c].bytes() + i * views[c].row_bytes());
      }
    }
  });
}

void DynamicTable::replace(const Piece& piece) {
  erase(piece.ids.span<Index>());
  load(piece);
}

}  // namespace shardgrad::detail
