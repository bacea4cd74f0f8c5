#include "shardgrad/dist/exchange/working_set.h"

#include <cstring>

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void WorkingSet::ask(const Context& context, Requests& requests, std::span<Index> votes) {
  context_ = &context;
  requests_ = &requests;
  near_.ask(context.hops.near, requests.outbox(), votes);
  if (!context.hops.has_relays()) return;
  const PhaseTimer routing(Phase::route);
  far_.ask(context.hops.far, relay_.merge(near_, requests, context), votes);
}

void WorkingSet::pull(const Context& context, Requests& requests, Access access, std::size_t column) {
  if (requests.tables().empty()) {
    requests_ = &requests;
    return;
  }
  ask(context, requests);
  agree_on(context.communicator, fetch(access, column));
}

std::exception_ptr WorkingSet::fetch(Access access, std::size_t column) {
  if (tables().empty()) return nullptr;
  const PhaseTimer serving(Phase::serve);
  const int stripes = context_->stripes;
  servers_.resize(tables().size() * stripes);
  located_.resize(servers_.size());
  searches_.assign(requests_->blocks() * tables().size(), {});
  Hop& last = last_hop();
  last.read_requests(tables(), stripes);
  last.reserve(column);
  const auto write_request = [&](Index i) {
    servers_[i].clear();
    last.for_each_run(i / stripes, static_cast<int>(i % stripes),
                      [&](const IdRun& run) { servers_[i].add(run); });
    servers_[i].write_request(located_[i]);
  };
  const auto answer = [&](Index i) {
    if (column == kNoColumn) return;
    const Table& table = *tables()[i / stripes];
    servers_[i].copy_rows(
        located_[i],
        table.mapped ? rows_of(located_[i].copied) : table.column(static_cast<int>(i % stripes), column),
        last.values(i / stripes));
  };
  std::exception_ptr failure = locate_rows(tables(), located_, access, write_request, answer);
  if (failure) last.zero_values();
  last.send_rows();
  if (&last == &near_) return failure;
  near_.reserve(column);
  if (column != kNoColumn) relay_.hand_out_rows(far_, near_);
  near_.send_rows();
  return failure;
}

WorkingSet::Places WorkingSet::places(Index block, std::size_t table, const Tensor& ids) {
  const BlockRequest& request = requests_->of(block, table);
  const RowNumbers gradients =
      request.gradient_places.empty() ? request.value_places : request.gradient_places;
  std::size_t start = 0;
  for (const Tensor& declared : request.declared) {
    if (declared.bytes() == ids.bytes() && declared.size() == ids.size())
      return {RowNumbers(request.value_places).subspan(start, ids.size()),
              gradients.subspan(start, ids.size())};
    start += declared.size();
  }
  return search_places(block, table, ids, {request.value_places, gradients});
}

WorkingSet::Places WorkingSet::search_places(Index block, std::size_t table, const Tensor& ids,
                                             Places of_declared) {
  Search& search = searches_[block * tables().size() + table];
  if (!search.distinct) {
    search.distinct.emplace().reset(std::ssize(of_declared.values));
    std::uint32_t position = 0;
    for (const Tensor& declared : requests_->of(block, table).declared) {
      for (const Index id : declared.span<Index>()) {
        if (search.distinct->add(id) == search.positions.size()) search.positions.push_back(position);
        ++position;
      }
    }
  }
  const std::size_t count = ids.size();
  std::vector<std::uint32_t>& found = search.results.emplace_back(2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    const Index id = ids.data<Index>()[i];
    const std::uint32_t number = search.distinct->find(id);
    if (number == Deduplicator::kAbsent) {
      fail("variable '{}': id {} was looked up but not declared; add it in the model's declare()",
           tables()[table]->about.name, id);
    }
    found[i] = of_declared.values[search.positions[number]];
    found[count + i] = of_declared.gradients[search.positions[number]];
  }
  return {RowNumbers(found).first(count), RowNumbers(found).last(count)};
}

void WorkingSet::zero_gradients(Index block) {
  for (std::size_t t = 0; t < tables().size(); ++t) {
    if (!tables()[t]->about.trainable) continue;
    const RowView view = gradients(t);
    for (const auto [first, count] : requests_->of(block, t).own_gradients) {
      if (count > 0) std::memset(view.row(first), 0, count * view.row_bytes());
    }
  }
}

void WorkingSet::add_own_gradients() {
  for (std::size_t t = 0; t < tables().size(); ++t) {
    if (!tables()[t]->about.trainable) continue;
    const std::span<const SubtreeRequest> subtrees = requests_->subtrees(t);
    if (std::ssize(subtrees) == requests_->blocks()) return;
    parallel_for(std::ssize(subtrees), [&](Index i) {
      reduce_rows(gradients(t), subtrees[i].reductions.to, subtrees[i].reductions.from);
    });
  }
}

void WorkingSet::plan_push(bool is_far, Hop::Messages& sends, Hop::Messages& receives) {
  if (tables().empty()) return;
  if (is_far) relay_.collect_gradients(near_, far_);
  (is_far ? far_ : near_).plan_push(sends, receives);
}

TouchedRows WorkingSet::sum_gradients(std::size_t table, int stripe) {
  const std::size_t i = table * context_->stripes + stripe;
  return servers_[i].sum_gradients(located_[i], served_gradients(table), *tables()[table],
                                   requests_->adds_by_tree());
}

}  // namespace shardgrad::detail
