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

// A cross layer's work grows with the square of its width. Returns 0 if it would be too wide.
Index dim_for_cross_layers(const TrainConfig& given, const DataSchema& schema) {
  constexpr Index kWidth = 384;
  const Inputs inputs(schema);
  const Index fields = std::ssize(inputs.fields) + std::ssize(inputs.lists) + std::ssize(*given.model.cross);
  const Index dim = std::min<Index>(16, (kWidth - std::ssize(inputs.dense)) / std::max<Index>(fields, 1));
  const bool fits = given.model.dim.is_set() ? *given.model.dim <= 2 * dim : dim >= 2;
  return fits ? dim : 0;
}

std::vector<std::string> families_for(const TrainConfig& given, const DataSchema& schema) {
  // These name variables, which other families lack.
  if (!given.training.lr_for->empty() || !given.training.freeze_variables->empty()) return {};
  if (!given.columns.extra_labels->empty()) return {"ple"};
  std::vector<std::string> families{"deepfm", "dcn_v2", "fm"};
  if (schema.targets.front().task == Task::multiclass) families = {"dcn_v2", "wide_deep"};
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
    more.flags += fmt::format(
        "{}{} {}", more.flags.empty() ? "" : ", ", name,
        name == "cross" || name == "statistics" ? fmt::format("×{}", texts.size()) : joined(texts, "-"));
  }
  return more;
}

Recipe first_recipe(const TrainConfig& given) {
  return Recipe{"", given}.with({{"model", {given.columns.extra_labels->empty() ? "tabular" : "mmoe"}}});
}

std::vector<Recipe> other_recipes(const TrainConfig& given, const Leads& leads, const DataSchema& schema) {
  const auto with_crosses = [&](const Recipe& recipe) {
    return *recipe.config.model.architecture == Architecture::tabular
               ? recipe
               : recipe.with({{"cross", leads.crosses}});
  };
  std::vector<Recipe> recipes;
  for (const std::string& family : families_for(given, schema)) {
    const Recipe plain = with_crosses(Recipe{"", given}.with({{"model", {family}}}));
    if (given.model.architecture.is_set() || family == "fm") {
      recipes.push_back(plain);
      continue;
    }
    // Smaller than their usual towers, for half the work.
    const Recipe smaller = plain.with({{"hidden", {"128", "64"}}, {"dropout", {"0.1"}}});
    if (family != "dcn_v2") {
      recipes.push_back(smaller);
    } else if (const Index dim = dim_for_cross_layers(given, schema); dim > 0) {
      recipes.push_back(smaller.with({{"dim", {std::to_string(dim)}}}));
    }
  }
  if (const Recipe usual = first_recipe(given); *usual.config.model.architecture == Architecture::tabular)
    recipes.insert(recipes.begin(), usual.with({{"statistics", leads.statistics}}));
  const std::vector<Choices> variations = {
      {{"lr", {"0.15"}}, {"dense-lr", {"0.001"}}},
      {{"lr", {"0.02"}}, {"dense-lr", {"0.001"}}},
      {{"dim", {"32"}}, {"hidden", {"256", "128"}}, {"dropout", {"0.3"}}},
      {{"pieces", {"24"}}},
      {{"dropout", {"0.4"}}},
  };
  const Recipe first = with_crosses(first_recipe(given));
  for (const Choices& variation : variations) {
    if (variation[0].first != "pieces" || *first.config.model.architecture == Architecture::tabular)
      recipes.push_back(first.with(variation));
  }
  return recipes;
}

}  // namespace shardgrad::ctr::detail
