#include "shardgrad/dist/exchange/request_format.h"

namespace shardgrad::detail {

void write_request(std::span<const Subtree> subtrees, std::span<const IdRun> runs,
                   std::vector<Index>& message) {
  message.assign(1, std::ssize(subtrees));
  for (const Subtree& subtree : subtrees) message.push_back(subtree.begin);
  for (const IdRun& run : runs) message.push_back(std::ssize(run.ids));
  for (const IdRun& run : runs) {
    message.insert(message.end(), run.ids.begin(), run.ids.end());
    message.insert(message.end(), run.occurrences.begin(), run.occurrences.end());
  }
}

void read_request(std::span<const Index> message, std::span<Table* const> tables,
                  const std::function<void(std::size_t, int, const IdRun&)>& visit) {
  const auto take = [](std::span<const Index>& entries, Index count) {
    const std::span<const Index> taken = entries.first(count);
    entries = entries.subspan(count);
    return taken;
  };
  const int stripes = tables.front()->about.context->stripes;
  const Index subtrees = take(message, 1).front();
  const std::span<const Index> first_blocks = take(message, subtrees);
  std::span<const Index> lengths = take(message, std::ssize(tables) * subtrees * stripes);

  for (std::size_t table = 0; table < tables.size(); ++table) {
    const bool counted = tables[table]->counts_occurrences();
    for (const Index first_block : first_blocks) {
      for (int stripe = 0; stripe < stripes; ++stripe) {
        const Index length = take(lengths, 1).front();
        visit(table, stripe, {first_block, take(message, length), take(message, counted ? length : 0)});
      }
    }
  }
}

}  // namespace shardgrad::detail
