#include "shardgrad/dist/table/table.h"

#include <numeric>

#include "shardgrad/core/base/fork.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void require_alike(const Communicator& communicator, std::string_view mistake,
                   const std::string& description) {
  const std::string first = communicator.broadcast(description);
  communicator.together([&] {
    if (description != first)
      fail("ranks {}: {} on rank 0, but {} on rank {}", mistake, first, description, communicator.rank());
  });
}

Index next_number(const Communicator& communicator) {
  static std::atomic<Index> last = 0;
  const Index number = communicator.max(last + 1);
  last = number;
  return number;
}

std::size_t Table::find_slot(std::string_view name) const {
  const auto found = std::ranges::find(slots_, name, &SlotColumn::name);
  return found == slots_.end() ? 0 : found - slots_.begin() + 1;
}

std::size_t Table::ensure_slot(const SlotColumn& slot) {
  if (const std::size_t known = find_slot(slot.name); known != 0) {
    if (column_width(known) != slot.width) {
      fail("variable '{}': slot '{}' has width {}, not {}", about.name, slot.name, column_width(known),
           slot.width);
    }
    return known;
  }
  if (slot.name.empty() || slot.name == "." || slot.name.find('/') != std::string::npos) {
    fail("variable '{}': '{}' cannot name a slot", about.name, slot.name);
  }
  slots_.push_back(slot);
  try {
    add_column();
  } catch (...) {
    slots_.pop_back();
    throw;
  }
  return slots_.size();
}

void Table::require_in_memory() const {
  if (mapped)
    fail("variable '{}' is mapped from a saved model, so it can only be looked up, and in inference mode",
         about.name);
}

void Table::for_each_mapped_piece(const PieceScan& scan,
                                  const std::function<void(const Piece&)>& visit) const {
  Index position = 0;
  for (const Range& range : local_ranges()) {
    for (const Index start = position; position < start + range.count;) {
      Piece piece = mapped->piece(range, position - start,
                                  scan.piece_rows > 0 ? scan.piece_rows : piece_rows_of(*this));
      piece.position = std::exchange(position, position + piece.ids.size());
      visit(piece);
    }
  }
}

// Row 0 is the default row, as in a dynamic table.
static void copy_mapped_rows(const Table& table, Request& request, Access access) {
  if (access != Access::read) table.require_in_memory();
  const Table::Description& about = table.about;
  const Index row_bytes = table.width() * size_of(about.dtype);
  request.copied = Tensor::empty({1 + std::ssize(request.ids), table.width()}, about.dtype);
  std::fill_n(request.copied.bytes(), row_bytes, std::byte{});
  if (about.default_row.defined())
    std::copy_n(about.default_row.cast(about.dtype).bytes(), row_bytes, request.copied.bytes());
  request.rows.resize(request.ids.size());
  if (!request.ids.empty())
    table.mapped->read(request.ids, request.copied.bytes() + row_bytes, request.rows.data());
}

void for_each_task(const PieceScan& scan, Index count, const std::function<void(Index)>& body) {
  if (scan.on_threads) return parallel_for(count, body);
  for (Index i = 0; i < count; ++i) body(i);
}

Tensor consecutive_ids(Index first, Index count) {
  Tensor ids = Tensor::empty({count}, DType::int64);
  std::iota(ids.data<Index>(), ids.data<Index>() + count, first);
  return ids;
}

std::vector<Table*> distributed_tables(const VariableStore& store) {
  std::vector<Table*> tables;
  for (const auto& table : store.state()->tables) {
    if (!table->is_replicated()) tables.push_back(table.get());
  }
  return tables;
}

std::exception_ptr locate_rows(std::span<Table* const> tables, std::span<Request> requests, Access access,
                               const std::function<void(Index)>& before,
                               const std::function<void(Index)>& after) {
  if (tables.empty()) return nullptr;
  Context& context = *tables.front()->about.context;
  std::optional<NoForkScope> no_fork;
  std::unique_lock lock(*context.locating, std::defer_lock);
  if (std::ranges::any_of(tables, [](const Table* table) { return !table->mapped; })) {
    no_fork.emplace();
    lock.lock();
  }
  if (access == Access::train) context.counted_step = context.step;
  const auto on_stripes = [&](const std::function<void(Table&, int, Index)>& work) {
    parallel_for(std::ssize(requests), [&](Index i) {
      work(*tables[i / context.stripes], static_cast<int>(i % context.stripes), i);
    });
  };
  const auto find = [&](Table& table, int stripe, Index i) {
    before(i);
    table.mapped ? copy_mapped_rows(table, requests[i], access) : table.find(stripe, requests[i], access);
  };
  const bool needs_room = access != Access::read && std::ranges::any_of(tables, &Table::is_bounded);
  if (needs_room) {
    context.communicator.together([&] { on_stripes(find); });
    for (std::size_t t = 0; t < tables.size(); ++t)
      tables[t]->make_room(requests.subspan(t * context.stripes, context.stripes));
  }
  try {
    on_stripes([&](Table& table, int stripe, Index i) {
      if (!needs_room) find(table, stripe, i);
      if (!table.mapped) table.create(stripe, requests[i]);
      after(i);
    });
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

void agree_on(const Communicator& communicator, const std::exception_ptr& failure) {
  communicator.together([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace shardgrad::detail
