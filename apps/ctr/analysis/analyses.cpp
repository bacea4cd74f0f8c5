#include "shardgrad/apps/ctr/analysis/analyses.h"

#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {
namespace {

// `also_read` and `expected` are columns beside the model's own.
std::shared_ptr<const Source> open_labelled(const SavedModel& model, const Dataset& data,
                                            const TextLayout& layout,
                                            const std::vector<std::string>& also_read,
                                            const std::vector<std::string>& expected) {
  const Communicator& world = model.network.store().communicator();
  ReadHints hints = model.card.schema.hints().overridden_by(layout);
  hints.want(also_read);
  hints.refuses_misquotes = true;
  std::shared_ptr<const Source> source = data.open(world, hints);
  world.together([&] {
    warn_of_one_class(*source, model.card.schema);
    model.card.check_input(*source, expected);
  });
  return source;
}

const char* loss_key(Task task) { return task == Task::binary ? "logloss" : "mse"; }

Json json_of(const Estimate& estimate) {
  return {{"value", estimate.value}, {"low", estimate.low()}, {"high", estimate.high()}};
}

Json json_of(const OutputScores& output) {
  Json json{{loss_key(output.task), output.scores.loss}};
  for (const auto& [name, value] : figures_of(output)) json[name] = value;
  return json;
}

}  // namespace

Comparison compare_on(SavedModel& old_model, SavedModel& new_model, const Dataset& data,
                      const TextLayout& layout, const std::string& slice_column) {
  ReadHints others = old_model.card.schema.hints();
  others.want({slice_column});
  return compare(old_model.network, new_model.network,
                 *open_labelled(new_model, data, layout, *others.needed, others.wanted), slice_column);
}

Importance importance_on(SavedModel& model, const Dataset& data, const TextLayout& layout, Index seed) {
  return measure_importance(model.network, *open_labelled(model, data, layout, {}, {}), seed);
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
