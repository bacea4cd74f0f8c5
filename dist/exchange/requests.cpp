#include "shardgrad/dist/exchange/requests.h"

#include "shardgrad/core/error.h"
#include "shardgrad/core/rows/deduplicator.h"

namespace shardgrad::detail {
namespace {

void deduplicate(BlockRequest& request) {
  thread_local Deduplicator deduplicator;
  Index total = 0;
  for (const Tensor& ids : request.declared) total += ids.size();
  deduplicator.reset(total);
  request.numbers.resize(total);
  std::uint32_t* numbers = request.numbers.data();
  for (const Tensor& ids : request.declared) {
    deduplicator.add(ids.span<Index>(), numbers);
    numbers += ids.size();
  }
  request.distinct.assign(deduplicator.keys().begin(), deduplicator.keys().end());
}

void find_destinations(const Table& table, BlockRequest& request) {
  request.destinations.resize(request.distinct.size());
  table.route(request.distinct, request.destinations.data());
  request.counts.assign(Index{table.communicator().size()} * table.about.context->stripes, 0);
  for (const std::uint32_t destination : request.destinations) ++request.counts[destination];
}

}  // namespace

void Requests::begin(std::vector<Table*> tables, Index blocks) {
  tables_ = std::move(tables);
  blocks_ = blocks;
  requests_.resize(blocks * tables_.size());
  for (BlockRequest& request : requests_) request.declared.clear();
}

std::size_t Requests::number_of(const Table& table) const {
  const auto found = std::ranges::find(tables_, &table);
  if (found == tables_.end()) fail("variable '{}' is not in the store that is being run", table.about.name);
  return found - tables_.begin();
}

void Requests::declare(Index block, const Table& table, const Tensor& ids) {
  requests_[block * tables_.size() + number_of(table)].declared.push_back(ids);
}

void Requests::route(Index block) {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    BlockRequest& request = requests_[block * tables_.size() + table];
    deduplicate(request);
    find_destinations(*tables_[table], request);
  }
}

}  // namespace shardgrad::detail
