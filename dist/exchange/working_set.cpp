#include "shardgrad/dist/exchange/working_set.h"

#include <cstring>

#include "shardgrad/core/base/profile.h"

namespace shardgrad::detail {

void WorkingSet::pull(const Requests& requests, Access access, std::size_t column) {
  requests_ = &requests;
  if (tables().empty()) return;
  const Communicator& communicator = tables().front()->communicator();
  rank_ = communicator.rank();
  stripes_ = tables().front()->about.context->stripes;
  buffers_.resize(tables().size());
  servers_.resize(tables().size() * stripes_);
  located_.resize(servers_.size());
  searches_.assign(requests.blocks() * tables().size(), {});
  {
    const PhaseTimer routing(Phase::route);
    writer_.write(requests);
  }
  communicator.all_to_all(writer_.messages(), received_);

  const PhaseTimer serving(Phase::serve);
  receive_requests();
  Messages asked, served;
  for (std::size_t t = 0; t < tables().size(); ++t) {
    const Table& table = *tables()[t];
    Buffers& buffers = buffers_[t];
    const Index bytes_per_column = buffers.served_starts.back() * size_of(table.about.dtype);
    buffers.value_width = column == kNoColumn ? 0 : table.column_width(column);
    buffers.values.reserve_anew(bytes_per_column * buffers.value_width);
    buffers.gradients.reserve_anew(bytes_per_column * table.width());
    add_messages(values(t), t, asked, served);
  }
  const auto ask = [&](Index i) { servers_[i].write_request(located_[i]); };
  const auto answer = [&](Index i) {
    if (column == kNoColumn) return;
    const std::size_t table = i / stripes_;
    const auto stripe = static_cast<int>(i % stripes_);
    servers_[i].copy_rows(located_[i], tables()[table]->column(stripe, column), values(table));
  };
  locate_rows(tables(), located_, access, ask, answer);
  communicator.exchange(served, asked);
}

// Hands each run to the server of its stripe, with the place where its rows go.
void WorkingSet::receive_requests() {
  for (StripeServer& server : servers_) server.clear();
  for (std::size_t t = 0; t < tables().size(); ++t)
    buffers_[t].served_starts = {writer_.owner_starts(t).back()};

  std::vector<Index> next_places(tables().size());
  for (int peer = 0; peer < std::ssize(received_); ++peer) {
    const bool is_own = peer == rank_;
    for (std::size_t t = 0; t < tables().size(); ++t)
      next_places[t] = is_own ? writer_.owner_starts(t)[rank_] : buffers_[t].served_starts.back();

    read_request(received_[peer], tables(), [&](const ReceivedRun& run) {
      servers_[run.table * stripes_ + run.stripe].add(run, next_places[run.table]);
      next_places[run.table] += std::ssize(run.ids);
    });

    for (std::size_t t = 0; t < tables().size(); ++t) {
      std::vector<Index>& starts = buffers_[t].served_starts;
      starts.push_back(is_own ? starts.back() : next_places[t]);
      // No `Error`, since those of a step are thrown on all ranks.
      if (starts.back() > UINT32_MAX)
        throw std::length_error(
            fmt::format("variable '{}': a step is limited to 2^32 rows on a rank", tables()[t]->about.name));
    }
  }
}

void WorkingSet::add_messages(const RowView& view, std::size_t table, Messages& asked,
                              Messages& served) const {
  const auto part = [&](const std::vector<Index>& starts, int peer) {
    return Communicator::Message{peer, {view.row(starts[peer]), view.row(starts[peer + 1])}};
  };
  for (int peer = 0; peer < std::ssize(received_); ++peer) {
    if (peer == rank_) continue;
    asked.push_back(part(writer_.owner_starts(table), peer));
    served.push_back(part(buffers_[table].served_starts, peer));
  }
}

RowNumbers WorkingSet::places(Index block, std::size_t table, const Tensor& ids) {
  RowNumbers rest = writer_.placement(block, table).of_declared;
  for (const Tensor& declared : requests_->of(block, table).declared) {
    if (declared.bytes() == ids.bytes() && declared.size() == ids.size()) return rest.first(ids.size());
    rest = rest.subspan(declared.size());
  }
  return search_places(block, table, ids);
}

RowNumbers WorkingSet::search_places(Index block, std::size_t table, const Tensor& ids) {
  Search& search = searches_[block * tables().size() + table];
  if (!search.distinct) {
    const std::vector<Index>& declared = requests_->of(block, table).distinct;
    search.distinct.emplace().reset(std::ssize(declared));
    for (const Index id : declared) search.distinct->add(id);
  }
  const Placement& placement = writer_.placement(block, table);
  std::vector<std::uint32_t>& found = search.results.emplace_back();
  found.reserve(ids.size());
  for (const Index id : ids.span<Index>()) {
    const std::uint32_t number = search.distinct->find(id);
    if (number == Deduplicator::kAbsent) {
      fail("variable '{}': id {} was looked up but not declared; add it in the model's declare()",
           tables()[table]->about.name, id);
    }
    found.push_back(placement.of_distinct[number]);
  }
  return found;
}

RowView WorkingSet::values(std::size_t table) const {
  const Buffers& buffers = buffers_[table];
  return {buffers.values.data(), buffers.value_width, buffers.value_width, tables()[table]->about.dtype};
}

RowView WorkingSet::gradients(std::size_t table) const {
  const Index width = tables()[table]->width();
  return {buffers_[table].gradients.data(), width, width, tables()[table]->about.dtype};
}

void WorkingSet::zero_gradients(Index block) {
  for (std::size_t t = 0; t < tables().size(); ++t) {
    if (!tables()[t]->about.trainable) continue;
    const std::vector<std::uint32_t>& lengths = requests_->of(block, t).counts;
    const std::vector<std::uint32_t>& starts = writer_.placement(block, t).run_starts;
    const RowView view = gradients(t);
    for (std::size_t run = 0; run < lengths.size(); ++run) {
      if (lengths[run] > 0) std::memset(view.row(starts[run]), 0, lengths[run] * view.row_bytes());
    }
  }
}

void WorkingSet::plan_push(Messages& sends, Messages& receives) const {
  for (std::size_t t = 0; t < tables().size(); ++t) {
    if (tables()[t]->about.trainable) add_messages(gradients(t), t, sends, receives);
  }
}

TouchedRows WorkingSet::sum_gradients(std::size_t table, int stripe) {
  const std::size_t i = table * stripes_ + stripe;
  return servers_[i].sum_gradients(located_[i], gradients(table), *tables()[table]);
}

}  // namespace shardgrad::detail
