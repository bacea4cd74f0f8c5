#include "shardgrad/dist/exchange/relay.h"

#include <numeric>

#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void Relay::for_each_merged(const std::function<void(std::size_t, std::size_t, Index, Merged&)>& visit) {
  const Index subtrees = std::ssize(subtrees_);
  parallel_for(std::ssize(merged_), [&](Index i) {
    if (!merged_[i].request.ids.empty())
      visit(i / subtrees / lanes_, i % subtrees, i / subtrees % lanes_, merged_[i]);
  });
}

Outbox& Relay::merge(Hop& near, const Requests& requests, const Context& context) {
  const Communicator& far = context.hops.far;
  requests_ = &requests;
  lanes_ = Index{far.size()} * context.stripes;
  outbox_.messages.resize(far.size());
  if (!near.read_requests(requests.tables(), static_cast<int>(lanes_))) {
    outbox_.clear(far.size());
    return outbox_;
  }
  subtrees_ = requests.subtrees_over(blocks_of(far.rank(), far.size(), requests.all_blocks()));
  merged_.resize(requests.tables().size() * lanes_ * subtrees_.size());
  parallel_for(std::ssize(requests.tables()) * lanes_, [&](Index i) {
    const std::span<Merged> of_lane = std::span(merged_).subspan(i * subtrees_.size(), subtrees_.size());
    for (Merged& merged : of_lane) merged.server.clear();
    near.for_each_run(i / lanes_, static_cast<int>(i % lanes_), [&](const IdRun& run) {
      const auto subtree = std::ranges::upper_bound(subtrees_, run.first_block, {}, &Subtree::end);
      // There is none only if the ranks differ in their numbers of blocks, which the votes will show.
      if (subtree != subtrees_.end()) of_lane[subtree - subtrees_.begin()].server.add(run);
    });
    for (Merged& merged : of_lane) merged.server.write_request(merged.request);
  });
  outbox_.lay_out(
      requests.tables(), context.stripes, subtrees_, [&](std::size_t table, std::size_t subtree, Index lane) {
        return std::ssize(merged_[(table * lanes_ + lane) * subtrees_.size() + subtree].request.ids);
      });
  for_each_merged([&](std::size_t table, std::size_t subtree, Index lane, Merged& merged) {
    Request& request = merged.request;
    const Outbox::Run run = outbox_.run(table, subtree, lane);
    std::ranges::copy(request.ids, run.ids);
    std::ranges::copy(request.occurrences, run.occurrences);
    request.rows.resize(request.ids.size());
    std::iota(request.rows.begin(), request.rows.end(), run.place);
  });
  return outbox_;
}

void Relay::hand_out_rows(const Hop& far, const Hop& near) {
  for_each_merged([&](std::size_t table, std::size_t /*subtree*/, Index /*lane*/, Merged& merged) {
    merged.server.copy_rows(merged.request, far.values(table), near.values(table));
  });
}

void Relay::collect_gradients(const Hop& near, const Hop& far) {
  for_each_merged([&](std::size_t table, std::size_t /*subtree*/, Index /*lane*/, Merged& merged) {
    if (!requests_->tables()[table]->about.trainable) return;
    gather_rows(near.gradients(table),
                merged.server.add_gradients(near.gradients(table), requests_->adds_by_tree()),
                far.gradients(table).row(merged.request.rows.front()));
  });
}

}  // namespace shardgrad::detail
