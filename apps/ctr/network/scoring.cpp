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

}  // namespace

ScoreSummary score_with(const ModelRegistry& models, ScoreConfig config, const Dataset& data,
                        Observer& observer, const Communicator& world, const ScoreSink& sink) {
  settings_of(config).check();
  if (config.model.empty()) refuse("`model` is needed: the folder of a run or of a model");
  if (!config.copy.empty() && !sink) refuse("`copy` needs a sink to take the copied cells");
  const CallScope scope(observer, config.threads);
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

  ScoreSummary summary;
  Scoreboard board(network);
  BadRowCount none_allowed;
  Index labelled = 0;
  summary.finished = scan.run(network, none_allowed, [&](const Batch& batch, const BatchOutputs& outputs) {
    board.add(batch, outputs);
    labelled += count_labelled(batch);
    const ScoredRows rows = scored_rows(network, batch, outputs);
    if (sink) {
      sink(rows);
    } else {
      for (const std::vector<float>& share : world.all_gather(rows.scores))
        summary.scores.insert(summary.scores.end(), share.begin(), share.end());
    }
    return world.sum(observer.stop_requested() ? 1 : 0) == 0;
  });
  Evaluation evaluation = board.finish();
  if (summary.finished && world.sum(labelled) > 0) summary.evaluation = std::move(evaluation);
  return summary;
}

}  // namespace detail

ScoreSummary score(const ScoreConfig& config, const Dataset& data, Observer& observer,
                   const Communicator& world, const ScoreSink& sink) {
  return detail::score_with({}, config, data, observer, world, sink);
}

}  // namespace shardgrad::ctr
