#include "shardgrad/apps/ctr/train/run_meter.h"

#include "shardgrad/apps/ctr/network/limits.h"
#include "shardgrad/core/base/machine.h"

namespace shardgrad::ctr::detail {
namespace {

std::optional<double> ratio(double part, Index whole) {
  return whole > 0 ? std::optional(part / static_cast<double>(whole)) : std::nullopt;
}

}  // namespace

void RunMeter::count(const StepResult& result) {
  const Index steps_before = steps_done() - 1;
  if (steps_before == 0) state_.first_loss = result.mean_loss();
  if (steps_before % epoch_steps_ == 0) {
    state_.epoch_loss = 0;
    state_.epoch_rows = 0;
  }
  state_.epoch_loss += result.loss_sum;
  state_.window_loss += result.loss_sum;
  state_.epoch_rows += result.examples;
  state_.window_rows += result.examples;
  state_.examples += result.examples;
  state_.seconds =
      initial_.seconds + std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

GrowthFigures RunMeter::growth() {
  const TableCounts counts = store_.table_counts();
  state_.admitted = initial_.admitted + counts.admitted;
  state_.evicted = initial_.evicted + counts.evicted;
  return {counts.keys, state_.admitted, state_.evicted,
          ratio(static_cast<double>(counts.memory_hits), counts.memory_hits + counts.disk_reads)};
}

Progress RunMeter::progress(Evaluation evaluation, Index steps_left) {
  const double seconds_here = state_.seconds - initial_.seconds;
  const double seconds_a_step = ratio(seconds_here, store_.step() - initial_step_).value_or(0);
  return {.step = store_.step(),
          .examples = state_.examples,
          .epoch = static_cast<double>(steps_done()) / static_cast<double>(epoch_steps_),
          .seconds = state_.seconds,
          .train_loss = ratio(state_.window_loss, state_.window_rows),
          .growth = growth(),
          .memory_bytes = store_.communicator().max(resident_bytes()),
          .evaluation = std::move(evaluation),
          .examples_per_second =
              seconds_here > 0 ? static_cast<double>(state_.examples - initial_.examples) / seconds_here : 0,
          .seconds_left = seconds_a_step * static_cast<double>(steps_left)};
}

StepProfile RunMeter::step_profile() const {
  const Communicator& world = store_.communicator();
  const auto steps = static_cast<double>(std::max<Index>(1, store_.step() - initial_step_));
  StepProfile result{.bytes = static_cast<double>(world.max(profile_.bytes_sent)) / steps,
                     .messages = static_cast<double>(world.max(profile_.messages_sent)) / steps};
  for (std::size_t phase = 0; phase < kPhaseNames.size(); ++phase)
    result.milliseconds.emplace_back(kPhaseNames[phase], 1000 * profile_.seconds[phase] / steps);
  return result;
}

Summary RunMeter::summary(bool with_profile) {
  return {.steps = steps_done(),
          .last_step = store_.step(),
          .examples = state_.examples,
          .skipped_rows = state_.skipped_rows,
          .train_seconds = state_.seconds,
          .train_loss = ratio(state_.epoch_loss, state_.epoch_rows),
          .growth = growth(),
          .changes = state_.changes,
          .profile = with_profile ? std::optional(step_profile()) : std::nullopt};
}

}  // namespace shardgrad::ctr::detail
