#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/checks/drift.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/files/json.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr std::string_view kWidthPrefix = "pretrained/";

// A member's settings are spelled as the flags are.
std::string members_to_json(const std::vector<BlendMember>& members) {
  Json all;
  for (const BlendMember& member : members) {
    TrainConfig config{.model = member.model};
    Json entry{{"weight", member.weight}, {"trial", member.trial}};
    const cli::SettingTable table = settings_of(config, nullptr);
    for (const cli::Setting& row : table.rows()) {
      if (row.lifetime != cli::Lifetime::network) continue;
      for (const std::string& text : row.get().value_or(cli::Texts()))
        entry["settings"][row.name].push_back(bytes_to_json(text));
    }
    all.push_back(entry);
  }
  return all.dump();
}

std::vector<BlendMember> members_from_json(const std::string& text) {
  std::vector<BlendMember> members;
  for (const Json& entry : Json::parse(text)) {
    cli::SettingValues values;
    for (const auto& [name, texts] : entry.at("settings").items()) {
      for (const Json& each : texts) values[name].push_back(bytes_from_json(each));
    }
    TrainConfig config;
    settings_of(config, nullptr).set(values);
    members.push_back({config.model, entry.at("weight"), entry.at("trial")});
  }
  return members;
}

}  // namespace

void ModelCard::refuse_blend(std::string_view what, const std::string& path) const {
  if (members.empty()) return;
  refuse(
      "{}: {} is a blend of {} models. One of them can serve for a warm start or for its embeddings: the one "
      "that counts most is {} in the "
      "folder of that run. Or run `auto` again",
      what, path, members.size(), members.front().trial);
}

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
  if (!members.empty()) metadata["members"] = members_to_json(members);
  if (profile) metadata["profile"] = profile->to_json();
  for (const auto& [field, width] : widths)
    metadata[std::string(kWidthPrefix) + field] = std::to_string(width);
}

ModelCard ModelCard::from(const Metadata& metadata, const std::string& path) {
  if (metadata.contains(kLogSchemaKey))
    fail<InputError>("{} holds a model of train_retrieval; use that program, or recommend", path);
  if (!metadata.contains("schema"))
    fail<InputError>("{} holds only variables, and no model of a trainer", path);
  ModelCard card{metadata.at("program"), DataSchema::from_json(metadata.at("schema"))};
  if (metadata.contains("members")) card.members = members_from_json(metadata.at("members"));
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
