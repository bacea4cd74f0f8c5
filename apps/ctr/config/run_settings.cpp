#include "shardgrad/apps/ctr/config/run_settings.h"

#include "shardgrad/apps/cli/config_file.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {
namespace {

using cli::Lifetime;
using cli::Texts;

// In a checkpoint's metadata, a setting's texts are each followed by this, which no argument can hold.
constexpr char kEndOfText = '\0';
constexpr std::string_view kSettingPrefix = "flag/";
constexpr const char* kDerived = "derived flags";

std::string packed(const Texts& texts) {
  std::string all;
  for (const std::string& text : texts) all += text + kEndOfText;
  return all;
}

Texts unpacked(std::string_view all) {
  Texts texts;
  while (all.find(kEndOfText) != std::string_view::npos) {
    texts.emplace_back(all.substr(0, all.find(kEndOfText)));
    all.remove_prefix(texts.back().size() + 1);
  }
  return texts;
}

std::optional<Texts> saved_value(const Metadata& saved, const cli::Setting& setting) {
  const auto found = saved.find(std::string(kSettingPrefix) + setting.name);
  return found == saved.end() ? std::nullopt : std::optional(setting.respelled(unpacked(found->second)));
}

// What must stay the same of a value. Files that are read only at the start may move.
Texts essence(const cli::Setting& setting, Texts texts) {
  if (setting.lifetime == Lifetime::start) return texts.empty() ? Texts() : Texts{"any"};
  for (std::string& text : texts) {
    if (setting.names_files) text.resize(text.find('='));
    if (setting.lifetime == Lifetime::columns) text = lower(text);
  }
  if (setting.lifetime == Lifetime::columns) std::ranges::sort(texts);
  return texts;
}

bool is_fixed(Lifetime lifetime, Inheritance kind) {
  if (kind == Inheritance::resume) return lifetime <= Lifetime::start;
  return kind == Inheritance::continuation && lifetime <= Lifetime::network;
}

void require_unchanged(const cli::Setting& given, const std::optional<Texts>& before, Inheritance kind) {
  const Texts now = given.get().value();
  if (essence(given, before.value_or(Texts())) == essence(given, now)) return;
  refuse(
      "{} is {} now, but was {} in the run to be {}; leave it as it was, or start a new run with "
      "`warm_start`",
      setting(given.name), joined(now, ","), before ? joined(*before, ",") : "not given",
      kind == Inheritance::resume ? "resumed" : "continued");
}

}  // namespace

RunSettings::RunSettings(TrainConfig given, const cli::SettingTable* own)
    : config(std::move(given)), table_(settings_of(config, own)), given_(table_.chosen()) {
  table_.check();
}

bool RunSettings::inherits(const cli::Setting& setting, Inheritance kind, bool was_derived) const {
  if (given_.contains(setting.rival)) return false;
  switch (kind) {
    case Inheritance::resume:
      return true;
    case Inheritance::prediction:
      return setting.lifetime <= Lifetime::network;
    case Inheritance::warm_start:
      return setting.lifetime == Lifetime::network;
    case Inheritance::continuation:
      break;
  }
  const auto is_given = [&](const std::string& name) { return given_.contains(name); };
  const bool outdated = was_derived && std::ranges::any_of(setting.leaders, is_given);
  return setting.lifetime != Lifetime::start && setting.lifetime != Lifetime::input && !outdated;
}

void RunSettings::inherit(const Metadata& saved, Inheritance kind) {
  const Texts derived_before = unpacked(saved.at(kDerived));
  for (const cli::Setting& setting : table_.rows()) {
    const std::optional<Texts> before = saved_value(saved, setting);
    const bool was_derived = std::ranges::count(derived_before, setting.name) > 0;
    if (given_.contains(setting.name)) {
      if (is_fixed(setting.lifetime, kind)) require_unchanged(setting, before, kind);
    } else if (before && inherits(setting, kind, was_derived)) {
      setting.set(*before);
      if (was_derived) derived_.insert(setting.name);
    }
  }
}

void RunSettings::derive(const std::function<void(TrainConfig&)>& fill) {
  const std::set<std::string> before = table_.chosen();
  fill(config);
  for (const std::string& name : table_.chosen()) {
    if (!before.contains(name)) derived_.insert(name);
  }
}

void RunSettings::save_to(Metadata& metadata) const {
  for (const auto& [name, texts] : table_.saved_values())
    metadata[std::string(kSettingPrefix) + name] = packed(texts);
  metadata[kDerived] = packed({derived_.begin(), derived_.end()});
}

std::string RunSettings::to_toml() const { return cli::to_toml(table_); }

}  // namespace shardgrad::ctr::detail
