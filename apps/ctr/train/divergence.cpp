#include "shardgrad/apps/ctr/train/divergence.h"

#include "shardgrad/core/base/exact_sum.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr double kDivergenceFactor = 100;

// About the summed loss of a model that knows nothing, in the units of these targets and weights.
double ignorant_loss(const Batch& batch, const Communicator& world) {
  ExactSum total;
  for (const BlockData& block : batch.blocks()) {
    const Examples& examples = block.examples;
    for (Index row = 0; row < examples.size; ++row) {
      const double weight = examples.weights.defined() ? examples.weights.data<float>()[row] : 1;
      for (const Tensor& targets : examples.targets) {
        const double target = targets.data<float>()[row];
        total.add(weight * std::max(1.0, target * target));
      }
    }
  }
  world.sum(total.words());
  return total.value();
}

bool is_out_of_proportion(Network& network, const Batch& batch, const RunState& state) {
  const StepResult result = network.measure_loss(batch);
  const double as_at_first = std::abs(state.first_loss) * static_cast<double>(result.examples);
  const double usual = as_at_first + ignorant_loss(batch, network.store().communicator());
  return !std::isfinite(result.loss_sum) || result.loss_sum > kDivergenceFactor * usual;
}

}  // namespace

bool is_suspicious(double loss, const RunState& state) {
  return loss > kDivergenceFactor * std::abs(state.first_loss);
}

bool has_diverged(Network& network, TrainingFeed& feed, const RunState& state) {
  if (!is_out_of_proportion(network, feed.prepare(network, 0), state)) return false;
  const Index steps = network.store().step() - state.first_step;
  // An epoch's last batch can be too short to tell.
  const Index latest = steps % feed.batching().steps() == 0 ? steps - 2 : steps - 1;
  return latest <= 0 || is_out_of_proportion(network, feed.prepare(network, latest), state);
}

bool cannot_go_on(Network& network, TrainingFeed& feed, const RunState& state) {
  if (has_diverged(network, feed, state)) return true;
  const Batch next = feed.prepare(network, network.store().step() - state.first_step);
  return !std::isfinite(network.measure_loss(next).loss_sum);
}

}  // namespace shardgrad::ctr::detail
