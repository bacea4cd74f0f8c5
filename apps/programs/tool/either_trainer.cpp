// The commands that take click models and recommenders alike, and so must first find out which is meant.

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/data/log_schema.h"
#include "shardgrad/apps/retrieval/programs/commands.h"
#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/core/base/warning_scope.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::tool {
namespace {

// Whether the log has users and items, but no label.
bool is_bare_log(const std::string& path, const Communicator& world) try {
  const detail::WarningScope said_later([](std::string_view /*message*/) {});
  const detail::DataSchema file =
      bare_schema(Dataset::files({path}).open(world, retrieval::first_hints({}))->parts().front());
  return file.find("user") >= 0 && file.find("item") >= 0 && !has_usual_label(file);
} catch (const InputError&) {
  return false;
}

// A flag or a model that only one trainer has decides, and failing that the log's columns.
bool asks_for_recommender(const Call& call) {
  ctr::TrainConfig click_config;
  retrieval::TrainConfig list_config;
  const cli::SettingTable clicks = ctr::detail::settings_of(click_config, {}),
                          lists = retrieval::settings_of(list_config);
  std::map<std::string, std::string> flags;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const std::string& word = call.arguments[i];
    const std::size_t equals = word.find('=');
    const std::string next = i + 1 < call.arguments.size() ? call.arguments[i + 1] : "";
    if (word.starts_with("--"))
      flags[word.substr(2, equals - 2)] = equals == std::string::npos ? next : word.substr(equals + 1);
  }
  if (flags.contains("plugin"))
    return detail::trainer_of_plugin(flags["plugin"]) == detail::Trainer::retrieval;
  if (flags.contains("model")) return std::ranges::count(lists.find("model")->choices, flags["model"]) > 0;
  for (const auto& [name, value] : flags) {
    if ((lists.find(name) == nullptr) != (clicks.find(name) == nullptr)) return clicks.find(name) == nullptr;
  }
  return flags.contains("train") && !flags.contains("label") && is_bare_log(flags["train"], call.world);
}

}  // namespace

int compare_models(const Call& call) {
  const auto is_recommender = [&](const std::string& word) {
    return retrieval::is_recommender(word, call.world);
  };
  return std::ranges::any_of(call.arguments, is_recommender) ? retrieval::compare_main({}, call)
                                                             : ctr::detail::compare_main({}, call);
}

int backtest(const Call& call) {
  return asks_for_recommender(call) ? retrieval::backtest_main({}, call)
                                    : ctr::detail::backtest_main({}, call);
}

}  // namespace shardgrad::tool
