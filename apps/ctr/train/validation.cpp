#include "shardgrad/apps/ctr/train/validation.h"

#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/apps/ctr/train/training_feed.h"

namespace shardgrad::ctr::detail {

Validation::Validation(const Source& data, const DataSchema& schema, const TrainConfig::Data& settings,
                       const Communicator& world, std::optional<Holdout> holdout)
    : scan_(data, schema,
            {.group = settings.group_by.value_or(""),
             .negative_weight = holdout ? negative_weight(settings) : 1},
            holdout) {
  BadRowCount bad_rows{.allowed = *settings.skip_bad_rows};
  scan_.check(bad_rows, world);
  skipped_rows_ = bad_rows.seen;
  if (skipped_rows_ == scan_.size()) fail<InputError>("all {} rows to validate on are bad", skipped_rows_);
}

const Evaluation& Validation::of(Network& network) {
  if (scored_step_ == network.store().step()) return latest_;
  BadRowCount already_reported{.allowed = skipped_rows_, .warns = false};
  Scoreboard board(network);
  scan_.run(
      network, already_reported,
      [&](const Batch& batch, const BatchOutputs& outputs, bool /*is_last*/) { board.add(batch, outputs); });
  latest_ = board.finish();
  scored_step_ = network.store().step();
  return latest_;
}

}  // namespace shardgrad::ctr::detail
