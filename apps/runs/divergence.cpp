#include "shardgrad/apps/runs/divergence.h"

#include "shardgrad/core/base/exact_sum.h"

namespace shardgrad::detail {
namespace {

constexpr double kDivergenceFactor = 100;

BlockLoss loss_of_batch(Job& job, Index number) {
  const Communicator& world = job.store().communicator();
  Index examples = 0;
  ExactSum loss, ignorant_loss;
  for (const BlockLoss& block : job.measure(number)) {
    examples += block.examples;
    loss.add(block.loss);
    ignorant_loss.add(block.ignorant_loss);
  }
  world.sum(loss.words());
  world.sum(ignorant_loss.words());
  return {world.sum(examples), loss.value(), ignorant_loss.value()};
}

bool is_out_of_proportion(const BlockLoss& batch, const RunState& state) {
  const double as_at_first =
      std::abs(state.first_loss.value_or(HUGE_VAL)) * static_cast<double>(batch.examples);
  return !std::isfinite(batch.loss) || batch.loss > kDivergenceFactor * (as_at_first + batch.ignorant_loss);
}

}  // namespace

bool is_suspicious(double loss, const RunState& state) {
  return state.first_loss && loss > kDivergenceFactor * std::abs(*state.first_loss);
}

bool has_diverged(Job& job, const RunState& state) {
  const Index epoch_steps = job.plan().epoch_steps;
  if (epoch_steps == 0 || !is_out_of_proportion(loss_of_batch(job, 0), state)) return false;
  const Index steps = state.phase_step(job.store().step());
  // An epoch's last batch can be too short to tell.
  const Index latest = steps % epoch_steps == 0 ? steps - 2 : steps - 1;
  return latest <= 0 || is_out_of_proportion(loss_of_batch(job, latest), state);
}

bool cannot_go_on(Job& job, const RunState& state) {
  if (job.plan().epoch_steps == 0) return false;
  return has_diverged(job, state) ||
         !std::isfinite(loss_of_batch(job, state.phase_step(job.store().step())).loss);
}

}  // namespace shardgrad::detail
