#include "shardgrad/apps/ctr/network/scoring.h"

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/call_scope.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/data/inference.h"

namespace shardgrad::ctr {
namespace detail {
namespace {

ScoredRows scored_rows(const Network& network, const Batch& batch, const BatchOutputs& outputs) {
  ScoredRows rows;
  for (const Network::OutputInfo& output : network.outputs()) rows.outputs.push_back(output.name);
  append_scores(network, outputs, rows.scores);
  for (const BlockData& block : batch.blocks())
    rows.copies.insert(rows.copies.end(), block.examples.copies.begin(), block.examples.copies.end());
  return rows;
}

Index count_labelled(const Batch& batch) {
  Index count = 0;
  for (const BlockData& block : batch.blocks())
    count +=
        std::ranges::count_if(block.examples.weights.span<float>(), [](float weight) { return weight > 0; });
  return count;
}

void require_finite(const BatchOutputs& outputs, const Communicator& world) {
  Index bad = 0;
  for (const std::vector<Tensor>& block : outputs) {
    for (const Tensor& output : block)
      bad += std::ranges::count_if(output.span<float>(), [](float value) { return !std::isfinite(value); });
  }
  if (world.sum(bad) > 0) fail("the model's output is not finite for some rows");
}

// The scores are all there by now, and are worth more than their metrics.
Evaluation metrics_or_nothing(Scoreboard& board) {
  try {
    return board.finish();
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    warn(fmt::format("the scores are complete, but their metrics are not: {}", error.what()));
    return {};
  }
}

ScoreSummary score_all(const ModelRegistry& models, const ScoreConfig& config, const Dataset& data,
                       const Communicator& world, const ScoreSink& sink) {
  Network network = load_network(models, config.model, world, config.table_memory);
  const DataSchema& schema = network.features().data;

  ReadHints hints = schema.hints().overridden_by(config.layout);
  hints.keeps_empty_rows = true;  // or scores would slip against rows
  hints.refuses_misquotes = true;
  const std::shared_ptr<const Source> source = data.open(world, hints);
  const RowScan scan(
      *source, schema,
      {.labels = Labels::optional, .group = config.group_by.value_or(""), .copy = config.copy});
  world.together([&] { warn_of_doubtful_numbers(*source, schema); });

  ScoreSummary summary{.finished = true};
  const ScoreSink collect = [&](const ScoredRows& rows) {
    for (const std::vector<float>& share : world.all_gather(rows.scores))
      summary.scores.insert(summary.scores.end(), share.begin(), share.end());
  };
  Scoreboard board(network);
  BadRowCount none_allowed;
  Index labelled = 0;
  scan.run(network, none_allowed, [&](const Batch& batch, const BatchOutputs& outputs, bool is_last) {
    require_finite(outputs, world);
    ScoredRows rows = scored_rows(network, batch, outputs);
    rows.is_last = is_last;
    (sink ? sink : collect)(rows);
    board.add(batch, outputs);
    labelled += count_labelled(batch);
  });
  if (world.sum(labelled) > 0) summary.evaluation = metrics_or_nothing(board);
  return summary;
}

}  // namespace

ScoreSummary score_with(const ModelRegistry& models, ScoreConfig config, const Dataset& data,
                        Observer& observer, const Communicator& world, const ScoreSink& sink) {
  settings_of(config).check();
  if (config.model.empty()) refuse("`model` is needed: the folder of a run or of a model");
  if (!config.copy.empty() && !sink) refuse("`copy` needs a sink to take the copied cells");
  const CallScope scope(observer, config.threads);
  try {
    return score_all(models, config, data, world, sink);
  } catch (const Stopped&) {
    return {};
  }
}

}  // namespace detail

ScoreSummary score(const ScoreConfig& config, const Dataset& data, Observer& observer,
                   const Communicator& world, const ScoreSink& sink) {
  return detail::score_with({}, config, data, observer, world, sink);
}

}  // namespace shardgrad::ctr
