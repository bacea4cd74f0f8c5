#include "shardgrad/apps/ctr/analysis/analyses.h"

#include "shardgrad/apps/ctr/train/fit.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {
namespace {

const char* loss_key(Task task) {
  return task == Task::regression ? "mse" : task == Task::ranking ? "ndcg_loss" : "logloss";
}

Json json_of(const OutputScores& output) {
  Json json{{loss_key(output.task), fit_of(output).loss}};
  for (const auto& [name, value] : figures_of(output)) json[name] = value;
  return json;
}

}  // namespace

Comparison compare_on(const Model& old_model, const Model& new_model, const Dataset& data,
                      const TextLayout& layout, const std::string& slice_column) {
  ReadHints others = old_model.card().schema.hints(),
            hints = new_model.card().schema.hints().overridden_by(layout);
  others.want({slice_column});
  hints.want(*others.needed);
  const Model::Opened opened = new_model.open(data, hints, others.wanted);
  const std::shared_ptr<const Source> old_rows = old_model.card().join(opened.unjoined, old_model.world());
  Comparison result;
  old_model.with_network([&](Network& before) {
    new_model.with_network(
        [&](Network& after) { result = compare({before, *old_rows}, {after, *opened.rows}, slice_column); });
  });
  return result;
}

Importance importance_on(const Model& model, const Dataset& data, const TextLayout& layout, Index seed) {
  const std::shared_ptr<const Source> source =
      model.open(data, model.card().schema.hints().overridden_by(layout), {}).rows;
  Importance result;
  model.with_network([&](Network& network) { result = measure_importance(network, *source, seed); });
  return result;
}

Explanation explanation_on(const Model& model, const Dataset& data, const TextLayout& layout,
                           std::optional<Index> row, const Dataset& background) {
  ReadHints hints = model.card().schema.hints(Labels::optional).overridden_by(layout);
  hints.keeps_empty_rows = true;  // so that rows have the numbers of their scores
  const std::shared_ptr<const Source> rows = model.open(data, hints, {}).rows;
  if (!row && rows->size() > 1) refuse("the data has {} rows; choose one with `row`", rows->size());
  return explain(model, *rows, row.value_or(0),
                 background ? model.open(background, hints, {}).rows.get() : nullptr);
}

Json json_of(const Explanation& result) {
  Json json{{"output", result.output},
            {"score", result.score},
            {"logit", result.logit},
            {"mean_logit", result.mean_logit}};
  for (const auto& [column, share] : result.shares) json["shares"][column] = share;
  return json;
}

Json json_of(const Comparison& result) {
  const char* loss = loss_key(result.new_model.task);
  Json json{{"worse", result.is_worse()},
            {"examples", result.new_model.scores.examples},
            {"old", json_of(result.old_model)},
            {"new", json_of(result.new_model)}};
  json["difference"][loss] = json_of(result.loss_change);
  if (result.auc_change) json["difference"]["auc"] = json_of(*result.auc_change);
  for (const Comparison::Slice& slice : result.slices) {
    Json entry{{"value", slice.value}, {"examples", slice.examples}};
    entry["old"][loss] = slice.old_loss;
    entry["new"][loss] = slice.new_loss;
    entry["difference"][loss] = json_of(slice.loss_change);
    json["slices"].push_back(entry);
  }
  return json;
}

Json json_of(const Importance& result) {
  Json json{{"examples", result.examples}, {loss_key(result.task), result.loss}};
  for (const auto& [name, rise] : result.columns)
    json["columns"].push_back(
        {{"name", name}, {"loss_rise", rise.value}, {"low", rise.low()}, {"high", rise.high()}});
  return json;
}

}  // namespace shardgrad::ctr::detail
