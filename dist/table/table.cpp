#include "shardgrad/dist/table/table.h"

#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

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

void locate_rows(std::span<Table* const> tables, std::span<Request> requests, Access access,
                 const std::function<void(Index)>& before, const std::function<void(Index)>& after) {
  if (tables.empty()) return;
  const Context& context = *tables.front()->about.context;
  const auto on_lanes = [&](const std::function<void(Table&, int, Index)>& work) {
    context.communicator.together([&] {
      parallel_for(std::ssize(requests), [&](Index i) {
        work(*tables[i / context.lanes], static_cast<int>(i % context.lanes), i);
      });
    });
  };
  const auto find = [&](Table& table, int lane, Index i) {
    before(i);
    table.find(lane, requests[i], access);
  };
  const auto finish = [&](Table& table, int lane, Index i) {
    table.create(lane, requests[i]);
    after(i);
  };
  if (access == Access::read || std::ranges::none_of(tables, &Table::is_bounded)) {
    return on_lanes([&](Table& table, int lane, Index i) {
      find(table, lane, i);
      finish(table, lane, i);
    });
  }
  on_lanes(find);
  for (std::size_t t = 0; t < tables.size(); ++t)
    tables[t]->make_room(requests.subspan(t * context.lanes, context.lanes));
  on_lanes(finish);
}

}  // namespace shardgrad::detail
