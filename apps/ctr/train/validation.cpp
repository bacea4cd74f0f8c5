#include "shardgrad/apps/ctr/train/validation.h"

#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {

Validation::Validation(const Source& data, const DataSchema& schema, const TrainConfig::Data& settings,
                       const Communicator& world, std::optional<RowChoice> holdout, const DataSchema* teacher)
    : scan_(data, schema,
            {.group = settings.group_by.value_or(schema.targets.front().group),
             .negative_weight = holdout ? negative_weight(settings) : 1,
             .twin = teacher},
            holdout) {
  BadRowCount bad_rows{.allowed = *settings.skip_bad_rows};
  scan_.check(bad_rows, world);
  skipped_rows_ = bad_rows.seen;
  if (skipped_rows_ == scan_.size()) fail<InputError>("all {} rows to validate on are bad", skipped_rows_);
  scan_.keep_groups_whole(world);
  scan_.keep_examples();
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

Objective::Objective(const TrainConfig& config, const Network& network, bool takes_own_loss)
    : network_(&network), least_change_(*config.columns.task == Task::regression ? 0 : 1e-6) {
  const bool ranks = network.outputs()[network.label_output()].task == Task::ranking;
  const std::string wanted = config.validation.stop_on.value_or(ranks ? "ndcg" : "loss");
  if (wanted == "loss" && takes_own_loss && network.has_own_loss())
    figure_ = {
        std::ranges::find_if(network.outputs(), [](const auto& output) { return output.target >= 0; })->name,
        "loss", false};
  if (wanted == "loss") return;
  std::vector<std::string> choices{"loss"};
  const auto offer = [&](const Network::OutputInfo& output, const std::string& name, bool rises) {
    const std::string in_full = output.name + "." + name;
    choices.push_back(output.target == 0 ? name : in_full);
    if (same_name(wanted, in_full) || same_name(wanted, choices.back())) figure_ = {output.name, name, rises};
  };
  for (const Network::OutputInfo& output : network.outputs()) {
    if (output.target < 0) continue;
    if (output.task == Task::binary || output.task == Task::multiclass) offer(output, "logloss", false);
    if (output.task == Task::regression) offer(output, "rmse", false);
    if (output.task == Task::multiclass) offer(output, "accuracy", true);
    if (output.width == 1 && (ranks || config.data.group_by)) offer(output, "ndcg", true);
    if (output.task == Task::binary) offer(output, "auc", true);
    if (output.task == Task::binary && config.data.group_by) offer(output, "group_auc", true);
    for (const CustomMetric& metric : network.hooks().metrics) {
      if (metric.output == output.name)
        offer(output, metric.name, metric.better == CustomMetric::Better::higher);
    }
  }
  if (!figure_)
    refuse("`stop_on`: this run has no metric {}.{} It has: {}", quote(wanted), suggestion(wanted, choices),
           joined(choices, ", "));
  least_change_ = 0;
}

double Objective::of(const Evaluation& evaluation) const {
  if (figure_) {
    for (const OutputScores& output : evaluation) {
      for (const auto& [name, value] : figures_of(output)) {
        if (output.name == figure_->output && name == figure_->name && std::isfinite(value))
          return figure_->rises ? -value : value;
      }
    }
    refuse("`stop_on`: the validation rows give no finite {} for output {}", figure_->name,
           quote(figure_->output));
  }
  const Features& features = network_->features();
  const DataSchema& schema = features.data;
  const bool has_extra_labels = std::ranges::any_of(schema.targets, &TargetSpec::may_be_missing);
  double total = 0;
  for (const OutputScores& output : evaluation) {
    const int target =
        std::ranges::find(network_->outputs(), output.name, &Network::OutputInfo::name)->target;
    // In the units in which it is trained, or an error in cents would outweigh every log loss.
    const double scale =
        has_extra_labels ? schema.columns[schema.find(schema.targets[target].column)].scale : 1;
    total += features.task_weights[target] * scale * scale * output.scores.loss;
  }
  return total;
}

}  // namespace shardgrad::ctr::detail
