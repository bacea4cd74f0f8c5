// Shapley values by sampled permutations (E. Štrumbelj and I. Kononenko, 2014). Each reference row becomes
// the explained one column by column, in an order of its own, and a column is credited with the change that
// it makes. The changes along one such walk add up to its whole distance, so the shares do too.

#include "shardgrad/apps/ctr/analysis/explanation.h"

#include "shardgrad/apps/ctr/analysis/mixed_rows.h"
#include "shardgrad/apps/ctr/network/reference_rows.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/stop.h"

namespace shardgrad::ctr::detail {
namespace {

// A collective: the label's output for so many rows, row by row.
std::vector<float> label_outputs(Network& network, Index rows,
                                 const std::function<ExampleAt(Index, std::size_t)>& pick) {
  constexpr Index kBlockRows = 64;
  const Features& features = network.features();
  const Communicator& world = network.store().communicator();
  const Batching batching{rows, world.sum(thread_count()) * kBlockRows, kBlockRows};
  std::vector<float> all;
  for (Index step = 0; step < batching.steps(); ++step) {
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
    for (const std::vector<float>& share : world.all_gather(mine))
      all.insert(all.end(), share.begin(), share.end());
  }
  return all;
}

// Of one class against all others.
double logit_of(std::span<const float> outputs, Index chosen) {
  if (outputs.size() == 1) return outputs[0];
  std::vector<float> others(outputs.begin(), outputs.end());
  others.erase(others.begin() + chosen);
  const double most = std::ranges::max(others);
  double total = 0;
  for (const float other : others) total += std::exp(other - most);
  return outputs[chosen] - most - std::log(total);
}

Explanation explanation_of(Network& network, const Examples& explained, const Examples& reference) {
  const Task task = network.task_for("an explanation");
  const DataSchema& schema = network.features().data;
  // By name, so that the order of a file's columns does not matter.
  std::map<std::string, std::size_t> features;
  for (std::size_t c = 0; c < schema.columns.size(); ++c) {
    if (schema.columns[c].is_feature()) features[schema.columns[c].name] = c;
  }
  // When each column changes in each walk. Every other walk reverses the one before, which evens out pairs.
  const Index count = std::ssize(features), stops = count + 1;
  std::vector<std::vector<Index>> turns(reference.size, std::vector<Index>(schema.columns.size()));
  for (Index walk = 0; walk < reference.size; ++walk) {
    for (Index i = 0; const auto& [name, column] : features) {
      const Index turn = permute(i++, count, Random().fork(walk / 2));
      turns[walk][column] = walk % 2 == 0 ? turn : count - 1 - turn;
    }
  }
  const std::vector<float> outputs =
      label_outputs(network, reference.size * stops, [&](Index row, std::size_t column) {
        return turns[row / stops][column] < row % stops ? ExampleAt{&explained, 0}
                                                        : ExampleAt{&reference, row / stops};
      });

  const Network::OutputInfo& label = network.outputs()[network.label_output()];
  const auto at = [&](Index walk, Index stop) {
    return std::span(outputs).subspan((walk * stops + stop) * label.width, label.width);
  };
  const std::span<const float> own = at(0, count);
  const Index chosen = std::ranges::max_element(own) - own.begin();
  std::vector<float> scores;
  append_scores_of(task, Tensor::of({1, label.width}, std::vector(own.begin(), own.end())), 0, scores);
  const auto mean_logit = [&](const auto& stop_in) {
    double total = 0;
    for (Index walk = 0; walk < reference.size; ++walk) total += logit_of(at(walk, stop_in(walk)), chosen);
    return total / static_cast<double>(reference.size);
  };
  Explanation result{task == Task::multiclass ? schema.targets.front().classes[chosen] : label.name,
                     scores[chosen], logit_of(own, chosen), mean_logit([](Index /*walk*/) { return 0; })};
  for (const auto& feature : features) {
    const auto turn = [&](Index walk) { return turns[walk][feature.second]; };
    result.shares.emplace_back(feature.first,
                               mean_logit([&](Index walk) { return turn(walk) + 1; }) - mean_logit(turn));
  }
  std::ranges::stable_sort(result.shares, {}, [](const auto& share) { return -std::abs(share.second); });
  return result;
}

}  // namespace

Explanation explain(const Model& model, const Source& rows, Index row, const Source* background) {
  const ModelCard& card = model.card();
  Examples explained, reference;
  model.world().together([&] {
    if (row < 0 || row >= rows.size()) refuse("`row`: the data has only {} row(s)", rows.size());
    if (background == nullptr && card.reference_rows.empty())
      refuse(
          "the model has no reference rows to explain a score by, since it is a checkpoint, of version 0.1, "
          "or exported without them; give `background`");
    explained = RowScan(rows, card.schema, {.labels = Labels::optional}).read({row, row + 1});
    BadRowCount().add(explained.bad, rows, {});
    reference = background != nullptr ? drawn_rows(*background, card.schema)
                                      : read_reference_rows(card.reference_rows, Inputs(card.schema));
    if (background != nullptr) BadRowCount().add(reference.bad, *background, {});
  });
  Explanation result;
  model.with_network([&](Network& network) { result = explanation_of(network, explained, reference); });
  return result;
}

}  // namespace shardgrad::ctr::detail
