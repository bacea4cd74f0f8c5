#include "shardgrad/io/encode/examples.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {

void BadRowCount::add(const std::vector<BadRow>& found, const Source& data,
                      const Communicator& communicator) {
  constexpr Index kMostRowsReported = 5;
  std::map<Index, const BadRow*> mine;
  std::vector<Index> my_numbers;
  for (const BadRow& bad : found) {
    mine[bad.row.number] = &bad;
    my_numbers.push_back(bad.row.number);
  }
  if (communicator.sum(std::ssize(mine)) == 0) return;

  std::map<Index, int> finders;  // the rank of each row
  const std::vector<std::vector<Index>> by_rank = communicator.all_gather(my_numbers);
  for (int rank = 0; rank < communicator.size(); ++rank) {
    for (const Index number : by_rank[rank]) finders[number] = rank;
  }
  const auto describe = [&](Index number) {
    std::string text;
    communicator.together([&] {
      if (mine.contains(number)) text = data.place_of(mine[number]->row) + mine[number]->problem;
    });
    return communicator.broadcast(text, finders[number]);
  };
  for (const auto& [number, rank] : finders) {
    if (!allowed) throw InputError(describe(number));
    if (*allowed == 0) refuse("{}; fix it, or pass `skip_bad_rows N`", describe(number));
    if (seen >= *allowed)
      refuse("{}; that is more than the {} bad rows of `skip_bad_rows`", describe(number), *allowed);
    ++seen;
    if (warns && seen <= kMostRowsReported) warn("skipped " + describe(number));
  }
}

}  // namespace shardgrad::detail
