// Scoring a whole data set, with its metrics.

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr {
namespace detail {
namespace {

ScoredRows scored_rows(const Network& network, const Batch& batch, const BatchOutputs& outputs) {
  ScoredRows rows{network.score_names()};
  append_scores(network, outputs, rows.scores);
  for (const BlockData& block : batch.blocks())
    rows.copies.insert(rows.copies.end(), block.examples.copies.begin(), block.examples.copies.end());
  return rows;
}

// Counts the rows that metrics cover, and those that they leave out for an unreadable label or weight.
struct LabelCount {
  Index labelled = 0, unreadable = 0;
  std::optional<BadRow> first_unreadable;

  void add(const Batch& batch) {
    for (const BlockData& block : batch.blocks()) {
      const Examples& examples = block.examples;
      labelled +=
          std::ranges::count_if(examples.weights.span<float>(), [](float weight) { return weight > 0; });
      unreadable += std::ssize(examples.unlabelled);
      if (!first_unreadable && !examples.unlabelled.empty()) first_unreadable = examples.unlabelled.front();
    }
  }

  // A collective, after which the counts are those of all ranks.
  void finish(const Source& data, const Communicator& world) {
    labelled = world.sum(labelled);
    unreadable = world.sum(unreadable);
    // Placeholders under a header are plainly meant. Without a header, the columns may have shifted.
    const bool has_names =
        std::ranges::none_of(data.parts(), [](const Part& part) { return part.names.empty(); });
    if (unreadable == 0 || (labelled == 0 && has_names)) return;
    const Index first = world.min(first_unreadable ? first_unreadable->row.number : data.size());
    const bool is_mine = first_unreadable && first_unreadable->row.number == first;
    std::string example;
    world.together([&] {
      if (is_mine) example = data.place_of(first_unreadable->row) + first_unreadable->problem;
    });
    example = world.broadcast(example, static_cast<int>(world.max(is_mine ? world.rank() : 0)));
    warn(fmt::format("{} row(s) are scored, but count in no metric; the first is {}", unreadable, example));
  }
};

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

}  // namespace

bool has_verbatim(const Source& data, const std::string& column) {
  return std::ranges::all_of(data.parts(),
                             [&](const Part& part) { return has_name(part.names, verbatim_name(column)); });
}

ScoreSummary Model::score(const Dataset& data, const ScoreConfig& config, const ScoreSinks& sinks,
                          const WarningLog& warnings) const {
  const DataSchema& schema = card_.schema;
  std::vector<std::string> named = config.copy;
  if (config.group_by) named.push_back(*config.group_by);

  ReadHints hints = schema.hints(Labels::optional).overridden_by(config.layout);
  hints.want(named);
  hints.keeps_empty_rows = true;  // or scores would slip against rows
  if (sinks.wants_exact_bytes) hints.verbatim = config.copy;
  const Opened opened = open(data, hints, named, *config.join);
  const std::shared_ptr<const Source>& source = opened.rows;
  std::vector<std::string> copied = config.copy;
  for (std::string& name : copied) name = has_verbatim(*source, name) ? verbatim_name(name) : name;
  // Rows without their group can be scored, but not judged.
  const TargetSpec& label = schema.targets.front();
  const bool has_groups = std::ranges::all_of(source->parts(), [&](const Part& part) {
    return part.names.empty() || has_name(part.names, label.group);
  });
  const std::string group = config.group_by.value_or(has_groups ? label.group : "");
  const bool is_judged = label.task != Task::ranking || !group.empty();
  const RowScan scan(*source, schema, {.labels = Labels::optional, .group = group, .copy = copied});
  if (sinks.opened) sinks.opened(*source, outputs());

  ScoreSummary summary{.finished = true, .notes = opened.notes};
  if (label.task == Task::multiclass && config.copy.empty())
    summary.notes.push_back("a row's scores are for " + printable(joined(outputs(), ", ")));
  const ScoreSink collect = [&](const ScoredRows& rows) {
    for (const std::vector<float>& share : world_.all_gather(rows.scores))
      summary.scores.insert(summary.scores.end(), share.begin(), share.end());
  };
  LabelCount labels;
  with_network([&](Network& network) {
    Scoreboard board(network);
    BadRowCount none_allowed;
    scan.run(
        network, none_allowed,
        [&](const Batch& batch, const BatchOutputs& outputs, bool is_last) {
          labels.add(batch);
          if (is_last) labels.finish(*source, world_);
          if (config.strict) warnings.refuse_any(world_);
          ScoredRows rows = scored_rows(network, batch, outputs);
          rows.is_last = is_last;
          (sinks.scored ? sinks.scored : collect)(rows);
          if (is_judged) board.add(batch, outputs);
        },
        &summary.unknown_ids);
    if (labels.labelled > 0 && is_judged) summary.evaluation = metrics_or_nothing(board);
  });
  if (labels.labelled > 0 && !is_judged)
    summary.notes.push_back(
        fmt::format("without the column {}, a ranking has no metrics", quote(label.group)));
  if (!summary.evaluation.empty()) summary.evaluation.front().scores.examples -= labels.unreadable;
  summary.unknown_ids = {world_.sum(summary.unknown_ids.ids), world_.sum(summary.unknown_ids.unknown)};
  summary.warnings = warnings.of_all_ranks(world_);
  return summary;
}

ScoreSummary score_with(const ModelRegistry& models, ScoreConfig config, const Dataset& data,
                        Observer& observer, const Communicator& world, const ScoreSinks& sinks) {
  settings_of(config).check();
  if (config.model.empty()) refuse("`model` is needed: the folder of a run or of a model");
  if (!config.copy.empty() && !sinks.scored) refuse("`copy` needs a sink to take the copied cells");
  CallScope scope(observer, config.threads);
  try {
    return Model(config.model, world,
                 {.models = models, .table_memory = config.table_memory, .plugins = config.plugin})
        .score(data, config, sinks, scope.warnings());
  } catch (const Stopped&) {
    return {};
  }
}

}  // namespace detail

ScoreSummary score(const ScoreConfig& config, const Dataset& data, Observer& observer,
                   const Communicator& world, const ScoreSink& sink) {
  return detail::score_with({}, config, data, observer, world, {.scored = sink});
}

}  // namespace shardgrad::ctr
