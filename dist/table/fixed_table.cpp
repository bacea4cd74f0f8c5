#include "shardgrad/dist/table/fixed_table.h"

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

FixedTable::FixedTable(Description description, std::vector<Shard> shards, bool split)
    : Table(std::move(description)), shards_(std::move(shards)), split_(split) {
  std::vector<Index> held(communicator().size());
  for (Shard& shard : shards_) {
    Index& total = held[shard.owner == kEveryRank ? communicator().rank() : shard.owner];
    shard.local_offset = std::exchange(total, total + shard.rows);
    if (total > UINT32_MAX) fail("{} rows on one rank are too many; the limit is 2^32 - 1", total);
  }
  columns_.push_back(Tensor::empty({held[communicator().rank()], width()}, about.dtype));
}

FixedTable::FixedTable(Description description, Containment containment, int owner)
    : Table(std::move(description)) {
  become_shard(about.name, std::move(containment), owner);
}

void FixedTable::become_shard(std::string name, Containment containment, int owner) {
  about.name = std::move(name);
  shards_ = {{0, rows(), owner}};
  containment_ = std::move(containment);
  columns_.clear();
  slots_.clear();
}

void FixedTable::initialize(const Initializer& initializer) {
  const Random random = about.context->random.fork(about.name);
  const Index step = piece_rows_of(*this);
  for (const Range& range : local_ranges()) {
    parallel_for((range.count + step - 1) / step, [&](Index i) {
      check_stop();
      const Tensor ids = consecutive_ids(range.first + i * step, std::min(step, range.count - i * step));
      Tensor values = Tensor::empty(Shape{ids.size()} + row_shape(), about.dtype);
      initializer({about.shape, ids.span<Index>(), random}, values);
      load({.ids = ids, .columns = {values}});
    });
  }
}

RowView FixedTable::column(int /*stripe*/, std::size_t column) const {
  require_in_memory();
  return rows_of(columns_[column]);
}

Tensor FixedTable::checked_ids(const Tensor& ids) const {
  if (!ids.defined()) return Tensor::empty({0}, DType::int64);
  if (is_floating(ids.dtype()))
    fail("variable '{}': ids must be int32 or int64, not {}", about.name, to_string(ids.dtype()));
  return ids.cast(DType::int64);
}

void FixedTable::check_range(std::span<const Index> ids) const {
  const Index limit = rows();
  for (const Index id : ids) {
    if (id < 0 || id >= limit) fail("variable '{}': id {} is outside its {} rows", about.name, id, limit);
  }
}

const FixedTable::Shard& FixedTable::shard_of(Index row) const {
  return *(std::ranges::upper_bound(shards_, row, {}, &Shard::offset) - 1);
}

Index FixedTable::local_row(Index row) const {
  const Shard& shard = shard_of(row);
  return shard.local_offset + row - shard.offset;
}

void FixedTable::route(std::span<const Index> ids, std::uint32_t* destinations) const {
  check_range(ids);
  const int per_rank = about.context->stripes;
  for (const Index id : ids) {
    const int owner = is_replicated() ? communicator().rank() : shard_of(id).owner;
    *destinations++ = owner * per_rank + static_cast<int>(scale_to(scramble(id), per_rank));
  }
}

void FixedTable::find(int /*stripe*/, Request& request, Access /*access*/) {
  request.rows.resize(request.ids.size());
  std::ranges::transform(request.ids, request.rows.begin(),
                         [&](Index id) { return static_cast<std::uint32_t>(local_row(id)); });
}

std::vector<Range> FixedTable::local_ranges() const {
  std::vector<Range> ranges;
  for (const Shard& shard : shards_) {
    if (holds(shard) && shard.rows > 0) ranges.push_back({shard.offset, shard.rows});
  }
  return ranges;
}

void FixedTable::for_each_piece(const PieceScan& scan, const std::function<void(const Piece&)>& visit) const {
  if (mapped) return for_each_mapped_piece(scan, visit);
  const Index step = scan.piece_rows > 0 ? scan.piece_rows : piece_rows_of(*this);
  for (const Range& range : local_ranges()) {
    for_each_task(scan, (range.count + step - 1) / step, [&](Index i) {
      if (i % scan.one_in != 0) return;
      const Index first = range.first + i * step;
      Piece piece{.ids = consecutive_ids(first, std::min(step, range.count - i * step)),
                  .position = local_row(first)};
      for (std::size_t c = 0; c < scan.columns; ++c)
        piece.columns.push_back(columns_[c].rows(piece.position, piece.position + piece.ids.size()));
      visit(piece);
    });
  }
}

void FixedTable::load(const Piece& piece) {
  if (piece.ids.size() == 0) return;
  const Index start = local_row(*piece.ids.data<Index>());
  for (std::size_t c = 0; c < piece.columns.size(); ++c) {
    const Tensor& values = piece.columns[c];
    if (!values.defined()) continue;
    const RowView to = column(0, c);
    if (values.dtype() != about.dtype || values.size() != piece.ids.size() * to.width) {
      fail("values of {} {} were given for {} rows of {} {}", to_string(values.dtype()),
           to_string(values.shape()), piece.ids.size(), to_string(about.dtype), to_string(row_shape()));
    }
    std::copy_n(values.bytes(), values.byte_size(), to.row(start));
  }
}

void FixedTable::reset() {
  mapped = nullptr;
  slots_.clear();
  columns_.resize(1);
}

void FixedTable::add_column() {
  columns_.push_back(
      Tensor::full({weights().shape()[0], slots_.back().width}, slots_.back().initial, about.dtype));
}

Storage FixedTable::storage() {
  return {containment_.container ? containment_.container.get() : this, containment_.offset};
}

Tensor FixedTable::storage_ids(const Tensor& ids) const {
  Tensor checked = checked_ids(ids);
  check_range(checked.span<Index>());
  if (containment_.offset == 0) return checked;
  checked = checked.clone();
  for (Index& id : checked.span<Index>()) id += containment_.offset;
  return checked;
}

}  // namespace shardgrad::detail
