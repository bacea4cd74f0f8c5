#include "shardgrad/apps/ctr/network/walks.h"

#include "shardgrad/apps/ctr/network/mixed_rows.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::ctr::detail {
namespace {

// A collective that shows every rank the label's output for so many rows, in their order.
void for_each_output(Network& network, Index rows, const std::function<ExampleAt(Index, std::size_t)>& pick,
                     const std::function<void(Index row, std::span<const float>)>& visit) {
  constexpr Index kBlockRows = 64;
  const Features& features = network.features();
  const Communicator& world = network.store().communicator();
  const Batching batching{rows, world.sum(thread_count()) * kBlockRows, kBlockRows};
  const Index width = network.outputs()[network.label_output()].width;
  for (Index step = 0, visited = 0; step < batching.steps(); ++step) {
    world.together(check_stop);
    const Batch batch = network.prepare({batching.blocks(), kBlockRows, false}, [&](Index block) {
      const RowRange some = batching.block_rows(step, block);
      const Index size = some.end - some.begin;
      return with_features(
          {.size = size, .targets = std::vector(features.data.targets.size(), Tensor::zeros({size, 1}))},
          features.inputs, [&](Index row, std::size_t column) { return pick(some.begin + row, column); });
    });
    std::vector<float> mine;
    for (const std::vector<Tensor>& outputs : network.evaluate(batch)) {
      if (!outputs.empty())
        std::ranges::copy(outputs[network.label_output()].span<float>(), std::back_inserter(mine));
    }
    for (const std::vector<float>& share : world.all_gather(mine)) {
      for (Index at = 0; at < std::ssize(share); at += width)
        visit(visited++, std::span(share).subspan(at, width));
    }
  }
}

}  // namespace

std::vector<double> logits_of(std::span<const float> output) {
  std::vector<double> logits(output.begin(), output.end());
  if (logits.size() == 1) return logits;
  // The likeliest class is kept out of the sum, where it could swamp all others.
  double& top = *std::ranges::max_element(logits);
  const double first = std::exchange(top, -HUGE_VAL), second = std::ranges::max(logits);
  double rest = 0;
  for (const double logit : logits) rest += std::exp(logit - second);
  for (double& logit : logits)
    logit -= first + std::log1p(rest * std::exp(second - first) - std::exp(logit - first));
  top = first - second - std::log(rest);
  return logits;
}

Walks walk(Network& network, const Examples& from, const Examples& to, Index most_turns) {
  const std::vector<Column>& columns = network.features().data.columns;
  // By name, so that the order of a file's columns does not matter.
  std::map<std::string, std::size_t> features;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    if (columns[c].is_feature()) features[columns[c].name] = c;
  }
  const Index turns = std::min(std::ssize(features), most_turns), stops = turns + 1;
  std::vector<Index> group_of(columns.size()), group_sizes(turns);
  for (Index i = 0; const auto& [name, column] : features) ++group_sizes[group_of[column] = i++ % turns];
  // When each group changes in each walk. Every other walk reverses the one before, which evens out pairs.
  std::vector<std::vector<Index>> turn_of(from.size);
  for (Index w = 0; w < from.size; ++w) {
    for (Index group = 0; group < turns; ++group) {
      const Index turn = permute(group, turns, Random().fork(w / 2));
      turn_of[w].push_back(w % 2 == 0 ? turn : turns - 1 - turn);
    }
  }

  Walks result{std::vector<double>(network.outputs()[network.label_output()].width)};
  std::vector<std::vector<double>> logits(stops), shares(turns, result.start);
  const auto pick = [&](Index row, std::size_t column) {
    const Index w = row / stops;
    return turn_of[w][group_of[column]] < row % stops ? ExampleAt{&to, w % to.size} : ExampleAt{&from, w};
  };
  for_each_output(network, from.size * stops, pick, [&](Index row, std::span<const float> output) {
    logits[row % stops] = logits_of(output);
    if (row % stops < turns) return;
    result.last_output.assign(output.begin(), output.end());
    for (std::size_t value = 0; value < output.size(); ++value) {
      result.start[value] += logits[0][value] / static_cast<double>(from.size);
      for (Index group = 0; const Index turn : turn_of[row / stops]) {
        const double change = logits[turn + 1][value] - logits[turn][value];
        shares[group][value] += change / static_cast<double>(from.size * group_sizes[group]);
        ++group;
      }
    }
  });
  for (const auto& [name, column] : features) result.shares[name] = shares[group_of[column]];
  return result;
}

}  // namespace shardgrad::ctr::detail
