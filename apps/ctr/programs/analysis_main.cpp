// The commands `compare`, `importance` and `explain`.
#include "shardgrad/apps/ctr/analysis/analyses.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {
namespace {

// What all of them are told.
struct AnalysisArguments {
  std::vector<std::string> input, plugins;
  TextLayout layout;
  std::optional<Index> table_memory, threads;
  bool json = false;

  void add_to(
      cli::SettingTable& table,
      const char* input_help = "files, folders or patterns with labels, which the model was not trained on") {
    table.add("input", &input, input_help).many();
    table.add("json", &json, "print the result as JSON");
    add_plugin(table, &plugins);
    cli::add_layout(table, layout);
    add_table_memory(table, table_memory);
    add_threads(table, threads);
  }

  Dataset data(const cli::Invocation& call) const {
    if (input.empty()) fail<InputError>("--input is needed; see {} --help", call.program);
    return Dataset::files(input);
  }
};

Model load_any(const ModelRegistry& own, const std::string& path, const AnalysisArguments& arguments,
               const Communicator& world) {
  return {path,
          world,
          {.models = registry_for(path, own, world),
           .table_memory = arguments.table_memory,
           .plugins = arguments.plugins}};
}

const char* loss_title(Task task) {
  return task == Task::regression ? "mean squared error" : task == Task::ranking ? "1 - NDCG" : "log loss";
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

std::string text_of(const Importance& result) {
  std::string text =
      fmt::format("{} {:.6f} ({} examples). Its rise when a column is shuffled, with 95% intervals:",
                  loss_title(result.task), result.loss, result.examples);
  for (const auto& [name, rise] : result.columns)
    text += fmt::format("\n  {:<20} {}", printable(name), text_of(rise));
  return text;
}

std::string text_of(const Explanation& result) {
  std::string text =
      fmt::format("{} {}: the logit is {:.4f}, and the mean {:.4f}. Each column's share of the distance:",
                  printable(result.output), result.score, result.logit, result.mean_logit);
  for (const auto& [name, share] : result.shares)
    text += fmt::format("\n  {:<20} {:+.4f}", printable(name), share);
  return text;
}

template <class Result>
void print_result(const Result& result, const std::vector<std::string>& warnings, bool as_json) {
  Json json = json_of(result);
  json["warnings"] = warnings;
  fmt::print("{}\n", as_json ? readable(json) : text_of(result));
}

}  // namespace

int compare_main(const ModelRegistry& own, const cli::Invocation& call) {
  AnalysisArguments arguments;
  std::string old_path, new_path, by;
  double tolerance = 0;
  cli::SettingTable table;
  table.add_positional("OLD", &old_path, "the model in use");
  table.add_positional("NEW", &new_path, "the one that would replace it");
  table.add("by", &by, "also compare the loss for each value of this column; not for recommenders");
  table.add("tolerance", &tolerance, "a share of the loss or AUC, such as 0.02, by which NEW may be worse")
      .range(0, 1);
  arguments.add_to(table);
  const cli::Usage usage{kComparePurpose, call.program + " runs/monday runs/tuesday --input wednesday.csv"};
  if (!cli::read_command_line(table, call, usage)) return 0;

  Console console(call.world);
  CallScope scope(console, arguments.threads);
  const Model old_model = load_any(own, old_path, arguments, call.world);
  const Model new_model = load_any(own, new_path, arguments, call.world);
  Comparison result = compare_on(old_model, new_model, arguments.data(call), arguments.layout, by);
  result.tolerance = tolerance;
  const std::vector<std::string> warnings = scope.warnings().of_all_ranks(call.world);
  if (call.speaks()) print_result(result, warnings, arguments.json);
  return result.is_worse() ? 1 : 0;
}

int importance_main(const ModelRegistry& own, const cli::Invocation& call) {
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
  const Model model = load_any(own, path, arguments, call.world);
  const Importance result = importance_on(model, arguments.data(call), arguments.layout, seed);
  const std::vector<std::string> warnings = scope.warnings().of_all_ranks(call.world);
  if (call.speaks()) print_result(result, warnings, arguments.json);
  return 0;
}

int explain_main(const ModelRegistry& own, const cli::Invocation& call) {
  AnalysisArguments arguments;
  std::string path;
  std::optional<Index> row;
  std::vector<std::string> background;
  cli::SettingTable table;
  table.add_positional("MODEL", &path, "a run folder, its model/, or a checkpoint");
  table.add("row", &row, "the one to explain, from 1, if there are several").range(1);
  table.add("background", &background, "files of rows to compare it with, in place of the model's own")
      .many();
  arguments.add_to(table, "a file with the row; the label may be absent");
  if (!cli::read_command_line(table, call,
                              {kExplainPurpose, call.program + " runs/monday --input tuesday.csv --row 7"}))
    return 0;

  Console console(call.world);
  CallScope scope(console, arguments.threads);
  const Explanation result =
      explanation_on(load_any(own, path, arguments, call.world), arguments.data(call), arguments.layout,
                     row ? std::optional(*row - 1) : std::nullopt, Dataset::files(background));
  const std::vector<std::string> warnings = scope.warnings().of_all_ranks(call.world);
  if (call.speaks()) print_result(result, warnings, arguments.json);
  return 0;
}

}  // namespace shardgrad::ctr::detail
