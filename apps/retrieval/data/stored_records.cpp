#include "shardgrad/apps/retrieval/data/stored_records.h"

#include <numeric>

namespace shardgrad::retrieval {
namespace {

Tensor numbers_from(Index first, Index count) {
  Tensor numbers = Tensor::empty({count}, DType::int64);
  std::iota(numbers.span<Index>().begin(), numbers.span<Index>().end(), first);
  return numbers;
}

void store_words(const Scope& scope, const char* name, const Words& mine, Index before) {
  constexpr Index kWordsAtOnce = Index{1} << 18;
  const Communicator& world = scope.communicator();
  const Variable variable =
      scope.variable(name, {world.sum(std::ssize(mine))},
                     {.dtype = DType::int64, .partitioner = fixed_shards(world.size())});
  in_pieces(world, std::ssize(mine), kWordsAtOnce, [&](Index first, Index size) {
    variable.scatter_update({numbers_from(before + first, size),
                             Tensor::of(Words(mine.begin() + first, mine.begin() + first + size))});
  });
}

}  // namespace

void store_records(const Scope& scope, Index count, const std::function<void(Index, Words&)>& put) {
  Words words, starts;
  for (Index i = 0; i < count; ++i) {
    starts.push_back(std::ssize(words));
    put(i, words);
  }
  const Index words_before = sum_before(std::ssize(words), scope.communicator());
  for (Index& start : starts) start += words_before;
  store_words(scope, "records", words, words_before);
  store_words(scope, "starts", starts, sum_before(count, scope.communicator()));
}

bool has_records(const Checkpoint& checkpoint, const std::string& name) {
  return std::ranges::count(checkpoint.variables(), name + "/starts", &SavedVariable::name) > 0;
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
