#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/data/drift.h"
#include "shardgrad/io/data/inference.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr std::string_view kWidthPrefix = "pretrained/";

}  // namespace

void ModelCard::check_input(const Source& data, const std::vector<std::string>& expected) const {
  warn_of_doubtful_numbers(data, schema);
  if (!profile) return;
  warn_of_drift(*profile, DataSample(data, schema, kCheckedRows), schema, data);
  constexpr Index kMostChecked = 20;
  Index checked = 0;
  for (const auto& [name, part] : new_columns(data, schema, expected)) {
    if (++checked <= kMostChecked && could_be_feature(data, name))
      warn(fmt::format("{} has a new column {}, which the model does not use", part, quote(name)));
  }
}

void ModelCard::save_to(Metadata& metadata) const {
  metadata["program"] = program;
  metadata["schema"] = schema.to_json();
  if (profile) metadata["profile"] = profile->to_json();
  for (const auto& [field, width] : widths)
    metadata[std::string(kWidthPrefix) + field] = std::to_string(width);
}

ModelCard ModelCard::from(const Metadata& metadata, const std::string& path) {
  if (!metadata.contains("schema"))
    fail<InputError>("{} holds only variables, and no model of a trainer", path);
  ModelCard card{metadata.at("program"), DataSchema::from_json(metadata.at("schema"))};
  if (metadata.contains("profile"))
    card.profile = DataProfile::from_json(metadata.at("profile"), card.schema);
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kWidthPrefix)) card.widths[key.substr(kWidthPrefix.size())] = std::stoll(value);
  }
  return card;
}

ModelCard ModelCard::from(const Metadata& metadata, const ModelRegistry& models, const std::string& path) {
  ModelCard card = from(metadata, path);
  if (models.is_built_in() && !card.program.empty()) {
    fail<InputError>(
        "{} holds a model of the program '{}', which alone knows its network; use `{} predict`, `compare` or "
        "`importance`",
        path, card.program, card.program);
  }
  if (!models.is_built_in() && card.program.empty())
    fail<InputError>("{} holds a built-in model; use train_ctr or predict_ctr", path);
  return card;
}

}  // namespace shardgrad::ctr::detail
