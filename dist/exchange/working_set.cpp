#include "shardgrad/dist/exchange/working_set.h"

#include <cstring>

#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void WorkingSet::ask(const Communicator& communicator, Requests& requests, std::span<Index> votes) {
  requests_ = &requests;
  communicator_ = communicator;
  std::vector<std::vector<Index>>& messages = requests.messages();
  for (std::vector<Index>& message : messages) message.insert(message.end(), votes.begin(), votes.end());
  communicator.all_to_all(messages, received_);
  std::ranges::fill(votes, 0);
  for (const std::vector<Index>& message : received_)
    std::ranges::transform(votes, std::span(message).last(votes.size()), votes.begin(), std::plus());
  // The requests may be sent again.
  std::swap(messages[communicator.rank()], received_[communicator.rank()]);
  for (std::vector<Index>& message : messages) message.resize(message.size() - votes.size());
}

void WorkingSet::pull(const Communicator& communicator, Requests& requests, Access access,
                      std::size_t column) {
  if (requests.tables().empty()) {
    requests_ = &requests;
    return;
  }
  ask(communicator, requests);
  agree_on(communicator, fetch(access, column));
}

std::exception_ptr WorkingSet::fetch(Access access, std::size_t column) {
  if (tables().empty()) return nullptr;
  const PhaseTimer serving(Phase::serve);
  stripes_ = tables().front()->about.context->stripes;
  buffers_.resize(tables().size());
  servers_.resize(tables().size() * stripes_);
  located_.resize(servers_.size());
  searches_.assign(requests_->blocks() * tables().size(), {});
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
  const auto write_request = [&](Index i) { servers_[i].write_request(located_[i]); };
  const auto answer = [&](Index i) {
    if (column == kNoColumn) return;
    const std::size_t table = i / stripes_;
    const auto stripe = static_cast<int>(i % stripes_);
    servers_[i].copy_rows(located_[i], tables()[table]->column(stripe, column), values(table));
  };
  std::exception_ptr failure = locate_rows(tables(), located_, access, write_request, answer);
  for (std::size_t t = 0; failure && t < tables().size(); ++t)
    std::fill(values(t).row(0), values(t).row(buffers_[t].served_starts.back()), std::byte{0});
  communicator_.exchange(served, asked);
  return failure;
}

// Hands each run to the server of its stripe, with the place where its rows go.
void WorkingSet::receive_requests() {
  for (StripeServer& server : servers_) server.clear();
  for (std::size_t t = 0; t < tables().size(); ++t) buffers_[t].served_starts = {requests_->places(t)};

  std::vector<Index> next_places(tables().size());
  for (int peer = 0; peer < std::ssize(received_); ++peer) {
    const bool is_own = peer == communicator_.rank();
    for (std::size_t t = 0; t < tables().size(); ++t)
      next_places[t] = is_own ? requests_->owner_starts(t)[peer] : buffers_[t].served_starts.back();

    const std::vector<Index>& message = is_own ? requests_->messages()[peer] : received_[peer];
    read_request(message, tables(), [&](std::size_t table, int stripe, const IdRun& run) {
      servers_[table * stripes_ + stripe].add(run, next_places[table]);
      next_places[table] += std::ssize(run.ids);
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
    if (peer == communicator_.rank()) continue;
    asked.push_back(part(requests_->owner_starts(table), peer));
    served.push_back(part(buffers_[table].served_starts, peer));
  }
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
    parallel_for(std::ssize(subtrees), [&](Index i) {
      reduce_rows(gradients(t), subtrees[i].reductions.to, subtrees[i].reductions.from);
    });
  }
}

void WorkingSet::plan_push(Messages& sends, Messages& receives) const {
  for (std::size_t t = 0; t < tables().size(); ++t) {
    if (tables()[t]->about.trainable) add_messages(gradients(t), t, sends, receives);
  }
}

TouchedRows WorkingSet::sum_gradients(std::size_t table, int stripe) {
  const std::size_t i = table * stripes_ + stripe;
  return servers_[i].sum_gradients(located_[i], gradients(table), *tables()[table],
                                   requests_->adds_by_tree());
}

}  // namespace shardgrad::detail
