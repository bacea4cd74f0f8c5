#include "shardgrad/apps/runs/setting_history.h"

#include "shardgrad/apps/cli/config_file.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {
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

cli::SettingValues values_in(const Metadata& saved) {
  cli::SettingValues values;
  for (const auto& [key, text] : saved) {
    if (key.starts_with(kSettingPrefix)) values[key.substr(kSettingPrefix.size())] = unpacked(text);
  }
  return values;
}

std::optional<Texts> saved_value(const cli::SettingValues& saved, const cli::Setting& setting) {
  const auto found = saved.find(setting.name);
  return found == saved.end() ? std::nullopt : std::optional(setting.respelled(found->second));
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

bool resumes(Inheritance kind) { return kind == Inheritance::resume || kind == Inheritance::restart; }

// Throws unless the run may go on with another value.
void require_changeable(const cli::Setting& given, const std::string& before, Inheritance kind,
                        bool is_accepted) {
  const std::string change =
      fmt::format("{} is {} now, but was {} in the run to be {}", setting(given.name),
                  joined(given.get().value(), ","), before, resumes(kind) ? "resumed" : "continued");
  const bool can_accept =
      kind == Inheritance::restart || (kind == Inheritance::resume && given.lifetime == Lifetime::run);
  if (!can_accept) refuse("{}; leave it as it was, or start a new run with `warm_start`", change);
  if (!is_accepted)
    refuse("{}; leave it as it was, or pass `accept_changes` to go on with the new value", change);
}

bool is_compared(Lifetime lifetime, Inheritance kind) {
  if (resumes(kind)) return lifetime <= Lifetime::start;
  return kind == Inheritance::continuation && lifetime <= Lifetime::network;
}

void put_values(const cli::SettingValues& values, const Texts& derived, Metadata& metadata) {
  for (const auto& [name, texts] : values) metadata[std::string(kSettingPrefix) + name] = packed(texts);
  metadata[kDerived] = packed(derived);
}

}  // namespace

void SettingHistory::bind(cli::SettingTable table, bool accepts_changes) {
  table_ = std::move(table);
  table_.check();
  given_ = table_.chosen();
  accepts_changes_ = accepts_changes;
}

bool SettingHistory::inherits(const cli::Setting& setting, Inheritance kind) const {
  if (given_.contains(setting.name) || given_.contains(setting.rival)) return false;
  switch (kind) {
    case Inheritance::prediction:
      // Weights that were trained in 16 bits need no more.
      return setting.lifetime <= Lifetime::network || setting.name == "row-precision";
    case Inheritance::warm_start:
      return setting.lifetime == Lifetime::network;
    case Inheritance::continuation:
      return setting.lifetime != Lifetime::start && setting.lifetime != Lifetime::input;
    case Inheritance::resume:
    case Inheritance::restart:
      break;
  }
  return setting.lifetime != Lifetime::call;
}

Texts SettingHistory::inherit(const Metadata& saved, Inheritance kind) {
  const cli::SettingValues values = values_in(saved);
  Texts changes;
  std::set<std::string> changed;
  for (const cli::Setting& row : table_.rows()) {
    if (!given_.contains(row.name) || !is_compared(row.lifetime, kind)) continue;
    const std::optional<Texts> before = saved_value(values, row);
    const Texts now = row.get().value();
    if (essence(row, before.value_or(Texts())) == essence(row, now)) continue;
    const std::string was = before ? joined(*before, ",") : "not given";
    require_changeable(row, was, kind, accepts_changes_);
    changed.insert(row.name);
    changes.push_back(fmt::format("{} from {} to {}", row.name, was, joined(now, ",")));
  }

  const std::set<std::string>& new_leaders = kind == Inheritance::continuation ? given_ : changed;
  const bool derives_all_anew = kind == Inheritance::restart && accepts_changes_;
  const Texts derived_before = unpacked(saved.at(kDerived));
  for (const cli::Setting& row : table_.rows()) {
    const std::optional<Texts> before = saved_value(values, row);
    if (!before || !inherits(row, kind)) continue;
    if (std::ranges::count(derived_before, row.name) > 0) {
      const auto is_new = [&](const std::string& leader) { return new_leaders.contains(leader); };
      if (derives_all_anew || std::ranges::any_of(row.leaders, is_new)) continue;
      derived_.insert(row.name);
    }
    row.set(*before);
  }
  // The run that it begins from must not override these.
  if (kind == Inheritance::restart) given_ = table_.chosen();
  return changes;
}

Texts SettingHistory::left_out_of(const Metadata& saved) const {
  const cli::SettingValues values = values_in(saved);
  Texts names;
  for (const cli::Setting& row : table_.rows()) {
    if (row.lifetime != Lifetime::columns && saved_value(values, row) && inherits(row, Inheritance::restart))
      names.push_back(setting(row.name));
  }
  return names;
}

void SettingHistory::derive(const std::function<void()>& fill) {
  const std::set<std::string> before = table_.chosen();
  fill();
  for (const std::string& name : table_.chosen()) {
    if (!before.contains(name)) derived_.insert(name);
  }
}

void SettingHistory::save_to(Metadata& metadata) const {
  put_values(table_.saved_values(), {derived_.begin(), derived_.end()}, metadata);
}

void SettingHistory::save_given_to(Metadata& metadata) const {
  cli::SettingValues values = table_.saved_values();
  std::erase_if(values, [&](const auto& entry) { return !given_.contains(entry.first); });
  put_values(values, {}, metadata);
}

Metadata SettingHistory::from_toml(const std::string& path) const {
  Metadata metadata;
  put_values(cli::read_toml(table_, path), {}, metadata);
  return metadata;
}

std::string SettingHistory::given_to_toml() const {
  cli::SettingTable some;
  for (const cli::Setting& row : table_.rows()) {
    if (given_.contains(row.name)) some.add(row);
  }
  return cli::to_toml(some);
}

std::string SettingHistory::to_toml() const { return cli::to_toml(table_); }

void set_from_file(const cli::SettingTable& table, const std::string& path, const cli::SettingValues& given) {
  cli::SettingValues values = cli::read_toml(table, path);
  std::erase_if(values, [&](const auto& entry) {
    return given.contains(entry.first) || given.contains(table.find(entry.first)->rival);
  });
  table.set(values);
}

}  // namespace shardgrad::detail
