// The commands `compare` and `importance`.
#include "shardgrad/apps/ctr/analysis/comparison.h"
#include "shardgrad/apps/ctr/analysis/importance.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/call_scope.h"
#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/network/run_paths.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/programs/console.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/data/inference.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::ctr::detail {
namespace {

// What both commands are told.
struct AnalysisArguments {
  std::vector<std::string> input;
  TextLayout layout;
  std::optional<Index> table_memory, threads;
  bool json = false;

  void add_to(cli::SettingTable& table) {
    table.add("input", &input, "files, folders or patterns with labels, which the model was not trained on")
        .many();
    table.add("json", &json, "print the result as JSON");
    cli::add_layout(table, layout);
    add_table_memory(table, table_memory);
    add_threads(table, threads);
  }

  std::shared_ptr<const Source> open(const ModelCard& card, const std::vector<std::string>& other_columns,
                                     const cli::Invocation& call) const {
    if (input.empty()) fail<InputError>("--input is needed; see {} --help", call.program);
    ReadHints hints = card.schema.hints().overridden_by(layout);
    std::ranges::copy(other_columns, std::back_inserter(hints.wanted));
    hints.refuses_misquotes = true;
    std::shared_ptr<const Source> data = Dataset::files(input).open(call.world, hints);
    call.world.together([&] {
      warn_of_one_class(*data, card.schema);
      card.check_input(*data, other_columns);
    });
    return data;
  }
};

// A user's program also reads the built-in models, against which its own are compared.
SavedModel load_any(const MakeRegistry& make_registry, const std::string& path,
                    const AnalysisArguments& arguments, const Communicator& world) {
  const bool is_built_in = ModelCard::from(open_model(path, world).metadata(), path).program.empty();
  return load_model(is_built_in ? ModelRegistry() : make_registry(), path, world, arguments.table_memory);
}

const char* loss_key(Task task) { return task == Task::binary ? "logloss" : "mse"; }
const char* loss_title(Task task) { return task == Task::binary ? "log loss" : "mean squared error"; }

Json json_of(const Estimate& estimate) {
  return {{"value", estimate.value}, {"low", estimate.low()}, {"high", estimate.high()}};
}

std::string text_of(const Estimate& estimate) {
  return fmt::format("{:+.6f}  ({:+.6f} to {:+.6f})", estimate.value, estimate.low(), estimate.high());
}

Json json_of(const OutputScores& output) {
  Json json{{loss_key(output.task), output.scores.loss}};
  for (const auto& [name, value] : figures_of(output)) json[name] = value;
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

std::string text_of(const Comparison& result) {
  const char* loss = loss_title(result.new_model.task);
  std::string text = fmt::format("old: {}\nnew: {}\nnew minus old, with 95% intervals:\n  {:<20}{}\n",
                                 to_text(Evaluation{result.old_model}), to_text(Evaluation{result.new_model}),
                                 loss, text_of(result.loss_change));
  if (result.auc_change) text += fmt::format("  {:<20}{}\n", "AUC", text_of(*result.auc_change));
  if (!result.slices.empty()) text += fmt::format("{} by slice: rows, old, new, and new minus old\n", loss);
  for (const Comparison::Slice& slice : result.slices) {
    text += fmt::format("  {:<20} {:>9}  {:.6f}  {:.6f}  {}\n", quote(slice.value), slice.examples,
                        slice.old_loss, slice.new_loss, text_of(slice.loss_change));
  }
  return text + fmt::format("the new model is {}significantly worse", result.is_worse() ? "" : "not ");
}

Json json_of(const Importance& result) {
  Json json{{"examples", result.examples}, {loss_key(result.task), result.loss}};
  for (const auto& [name, rise] : result.columns)
    json["columns"].push_back(
        {{"name", name}, {"loss_rise", rise.value}, {"low", rise.low()}, {"high", rise.high()}});
  return json;
}

std::string text_of(const Importance& result) {
  std::string text =
      fmt::format("{} {:.6f} ({} examples). Its rise when a column is shuffled, with 95% intervals:",
                  loss_title(result.task), result.loss, result.examples);
  for (const auto& [name, rise] : result.columns)
    text += fmt::format("\n  {:<20} {}", printable(name), text_of(rise));
  return text;
}

template <class Result>
void print_result(const Result& result, const std::vector<std::string>& warnings, bool as_json) {
  Json json = json_of(result);
  json["warnings"] = warnings;
  fmt::print("{}\n", as_json ? readable(json) : text_of(result));
}

}  // namespace

int compare_main(const MakeRegistry& make_registry, const cli::Invocation& call) {
  AnalysisArguments arguments;
  std::string old_path, new_path, by;
  cli::SettingTable table;
  table.add_positional("OLD", &old_path, "the model in use");
  table.add_positional("NEW", &new_path, "the one that would replace it");
  table.add("by", &by, "also compare the loss for each value of this column");
  arguments.add_to(table);
  const cli::Usage usage{kComparePurpose, call.program + " runs/monday runs/tuesday --input wednesday.csv"};
  if (!cli::read_command_line(table, call, usage)) return 0;

  Console console(call.world);
  CallScope scope(console, arguments.threads);
  SavedModel old_model = load_any(make_registry, old_path, arguments, call.world);
  SavedModel new_model = load_any(make_registry, new_path, arguments, call.world);
  std::vector<std::string> other_columns = old_model.card.schema.hints().names;
  other_columns.push_back(by);
  const Comparison result =
      compare(old_model.network, new_model.network, *arguments.open(new_model.card, other_columns, call), by);
  const std::vector<std::string> warnings = scope.warnings().of_all_ranks(call.world);
  if (call.speaks()) print_result(result, warnings, arguments.json);
  return result.is_worse() ? 1 : 0;
}

int importance_main(const MakeRegistry& make_registry, const cli::Invocation& call) {
  AnalysisArguments arguments;
  std::string path;
  Index seed = 0;
  cli::SettingTable table;
  table.add_positional("MODEL", &path, "a run folder, its model/, or a checkpoint");
  table.add("seed", &seed, "for the shuffling");
  arguments.add_to(table);
  if (!cli::read_command_line(table, call,
                              {kImportancePurpose, call.program + " runs/monday --input tuesday.csv"}))
    return 0;

  Console console(call.world);
  CallScope scope(console, arguments.threads);
  SavedModel model = load_any(make_registry, path, arguments, call.world);
  const Importance result = measure_importance(model.network, *arguments.open(model.card, {}, call), seed);
  const std::vector<std::string> warnings = scope.warnings().of_all_ranks(call.world);
  if (call.speaks()) print_result(result, warnings, arguments.json);
  return 0;
}

}  // namespace shardgrad::ctr::detail
