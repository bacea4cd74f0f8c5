#include "shardgrad/apps/ctr/train/validation.h"

#include "shardgrad/apps/ctr/network/scoreboard.h"

namespace shardgrad::ctr::detail {

Validation::Validation(const Source& data, const DataSchema& schema, const TrainConfig::Data& settings,
                       std::optional<Holdout> holdout)
    : scan_(data, schema, {.group = settings.group_by.value_or("")}, holdout),
      allowed_bad_rows_(*settings.skip_bad_rows) {}

const Evaluation& Validation::of(Network& network) {
  if (scored_step_ == network.store().step()) return latest_;
  BadRowCount bad_rows{.allowed = allowed_bad_rows_, .warns = !scored_step_};
  Scoreboard board(network);
  scan_.run(network, bad_rows, [&](const Batch& batch, const BatchOutputs& outputs) {
    board.add(batch, outputs);
    return true;
  });
  latest_ = board.finish();
  skipped_rows_ = bad_rows.seen;
  scored_step_ = network.store().step();
  return latest_;
}

}  // namespace shardgrad::ctr::detail
