#include "shardgrad/apps/retrieval/data/stored_records.h"

#include <numeric>

namespace shardgrad::retrieval {
namespace {

Tensor numbers_from(Index first, Index count) {
  Tensor numbers = Tensor::empty({count}, DType::int64);
  std::iota(numbers.span<Index>().begin(), numbers.span<Index>().end(), first);
  return numbers;
}

// Writes this rank's records, of so many words in all, in pieces.
void store_words(const Scope& scope, const char* name, Index size, Index count,
                 const std::function<void(Index, Words&)>& put) {
  constexpr std::size_t kWordsAtOnce = std::size_t{1} << 18;
  const Communicator& world = scope.communicator();
  const Variable variable = scope.variable(
      name, {world.sum(size)}, {.dtype = DType::int64, .partitioner = fixed_shards(world.size())});
  for (Index next = sum_before(size, world), record = 0; world.max(count - record) > 0;) {
    world.together(check_stop);
    Words words;
    while (words.size() < kWordsAtOnce && record < count) put(record++, words);
    variable.scatter_update({numbers_from(next, std::ssize(words)), Tensor::of(words)});
    next += std::ssize(words);
  }
}

}  // namespace

void store_records(const Scope& scope, Index count, const std::function<void(Index, Words&)>& put) {
  // Each record is made twice, so that they are never all in memory beside the variable.
  Words starts{0}, record;
  for (Index i = 0; i < count; ++i) {
    record.clear();
    put(i, record);
    starts.push_back(starts.back() + std::ssize(record));
  }
  const Index before = sum_before(starts.back(), scope.communicator());
  store_words(scope, "records", starts.back(), count, put);
  store_words(scope, "starts", count, count,
              [&](Index i, Words& words) { words.push_back(before + starts[i]); });
}

void load_records(const Checkpoint& checkpoint, const std::string& name, const Communicator& world,
                  const std::function<Index(Index)>& rank_of, const std::function<void(WordReader)>& take) {
  constexpr Index kRecordsAtOnce = 4096;
  const VariableStore scratch(world, {.partitioner = fixed_shards(world.size())});
  const AnyVariable records = checkpoint.load(scratch, name + "/records");
  const AnyVariable starts = checkpoint.load(scratch, name + "/starts");
  const Index size = starts.shape()[0];
  const Index begin = size * world.rank() / world.size(), end = size * (world.rank() + 1) / world.size();
  in_pieces(world, end - begin, kRecordsAtOnce, [&](Index first, Index count) {
    const Tensor read =
        starts.sparse_read(numbers_from(begin + first, std::min(count + 1, size - begin - first)));
    Words bounds(read.span<Index>().begin(), read.span<Index>().end());
    bounds.resize(count + 1, records.shape()[0]);
    const Tensor words = records.sparse_read(numbers_from(bounds.front(), bounds.back() - bounds.front()));
    std::vector<Words> outgoing(world.size());
    for (Index i = 0; i < count; ++i) {
      const auto record = words.span<Index>().subspan(bounds[i] - bounds[0], bounds[i + 1] - bounds[i]);
      put_list(outgoing[rank_of(record[0])], record);
    }
    for (const Words& incoming : deliver(std::move(outgoing), world)) {
      for (WordReader reader(incoming); !reader.done();) take(WordReader(reader.list()));
    }
  });
}

}  // namespace shardgrad::retrieval
