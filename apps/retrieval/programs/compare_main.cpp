#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/programs/commands.h"
#include "shardgrad/apps/retrieval/rank/comparison.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::retrieval {

int compare_main(const ProgramsTowers& own, const cli::Invocation& call) {
  RecommendConfig config;
  std::string old_path, new_path;
  std::vector<std::string> input, plugins;
  double tolerance = 0;
  bool as_json = false;
  cli::SettingTable table = settings_of(config);
  table.add_positional("OLD", &old_path, "the recommender in use");
  table.add_positional("NEW", &new_path, "the one that would replace it");
  table.add("input", &input, "a log of what came next, which neither was trained on").many();
  table.add("tolerance", &tolerance, "a share of Recall or NDCG, such as 0.02, by which NEW may be worse")
      .range(0, 1);
  add_plugin(table, &plugins);
  table.add("json", &as_json, "print the result as JSON");
  if (!cli::read_command_line(table, call,
                              {"Compares two recommenders; status 1 if NEW is significantly worse.",
                               call.program + " runs/monday runs/tuesday --input wednesday.csv"}))
    return 0;
  if (input.empty()) refuse("`input` is needed; see {} `help`", call.program);

  ConsoleBase<RunObserver> console(call.world);
  CallScope scope(console, config.threads);
  Recommender old_model(old_path, call.world, plugins, own), new_model(new_path, call.world, plugins, own);
  Comparison result = compare(old_model, new_model, config, Dataset::files(input));
  result.tolerance = tolerance;
  if (config.strict) scope.warnings().refuse_any(call.world);
  Json json = json_of(result);
  json["warnings"] = scope.warnings().of_all_ranks(call.world);
  const Metrics &before = result.old_model.model, &after = result.new_model.model;
  const std::string text = fmt::format(
      "{} users, top {}: old, new, and new minus old with its 95% interval\n  Recall  {:.4f}  {:.4f}  {}\n  "
      "NDCG    {:.4f}  {:.4f}  {}\nthe new model is {}significantly worse",
      after.users, result.new_model.top, before.recall, after.recall, text_of(result.recall_change),
      before.ndcg, after.ndcg, text_of(result.ndcg_change), result.is_worse() ? "" : "not ");
  if (call.speaks()) fmt::print("{}\n", as_json ? readable(json) : text);
  return result.is_worse() ? 1 : 0;
}

}  // namespace shardgrad::retrieval
