#include "shardgrad/apps/ctr/search/candidates.h"

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {
namespace {

using Choices = std::vector<std::pair<std::string, std::vector<std::string>>>;

bool has_history(const DataSchema& schema) {
  return std::ranges::any_of(schema.columns, [&](const Column& column) {
    return column.role == Role::list && !column.shares.empty() &&
           schema.columns[schema.find(column.shares)].role != Role::list;
  });
}

std::vector<std::string> families_for(const TrainConfig& given, const DataSchema& schema) {
  // These name variables, which other families lack.
  if (!given.training.lr_for->empty() || !given.training.freeze_variables->empty()) return {};
  if (!given.columns.extra_labels->empty()) return {"ple"};
  std::vector<std::string> families{"deepfm", "dcn_v2", "fm"};
  if (given.model.field_dim->empty()) families.emplace_back("lr");
  if (has_history(schema)) families.insert(families.begin(), {"din", "bst"});
  return families;
}

}  // namespace

Recipe Recipe::with(const Choices& settings) const {
  Recipe more = *this;
  const cli::SettingTable table = settings_of(more.config, nullptr);
  for (const auto& [name, texts] : settings) {
    const cli::Setting& row = *table.find(name);
    if (row.member.is_set() || texts.empty()) continue;
    row.set(texts);
    more.flags += fmt::format("{}{} {}", more.flags.empty() ? "" : ", ", name,
                              name == "cross" ? fmt::format("×{}", texts.size()) : joined(texts, "-"));
  }
  return more;
}

Recipe first_recipe(const TrainConfig& given) {
  return Recipe{"", given}.with({{"model", {given.columns.extra_labels->empty() ? "tabular" : "mmoe"}}});
}

std::vector<Recipe> other_recipes(const Recipe& given, const DataSchema& schema) {
  const Choices usual{{"model", {given.config.columns.extra_labels->empty() ? "tabular" : "mmoe"}}};
  std::vector<Recipe> recipes;
  for (const std::string& family : families_for(given.config, schema)) {
    const bool has_tower = family != "fm" && family != "lr";
    const Recipe plain = given.with({{"model", {family}}});
    // Smaller than their usual towers, for half the work.
    recipes.push_back(has_tower && !given.config.model.architecture.is_set()
                          ? plain.with({{"hidden", {"128", "64"}}, {"dropout", {"0.1"}}})
                          : plain);
  }
  const std::vector<Choices> variations = {
      {{"lr", {"0.15"}}, {"dense-lr", {"0.001"}}},
      {{"lr", {"0.02"}}, {"dense-lr", {"0.001"}}},
      {{"dim", {"32"}}, {"hidden", {"256", "128"}}, {"dropout", {"0.3"}}},
      {{"dim", {"4"}}, {"hidden", {"64", "32"}}},
      {{"dense-lr", {"0.0003"}}},
      {{"pieces", {"24"}}},
      {{"dropout", {"0.5"}}},
      {{"dropout", {"0.1"}}},
  };
  for (const Choices& variation : variations) recipes.push_back(given.with(usual).with(variation));
  return recipes;
}

}  // namespace shardgrad::ctr::detail
