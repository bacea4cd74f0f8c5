#include "shardgrad/apps/runs/setting_history.h"

#include <array>

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/runs/own_code.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {
namespace {

using cli::Lifetime;
using cli::Texts;

std::optional<Texts> saved_value(const Record& saved, const cli::Setting& row) {
  const cli::SettingValues& values = row.is_own ? saved.own_settings : saved.settings;
  return values.contains(row.name) ? std::optional(row.respelled(values.at(row.name))) : std::nullopt;
}

// What must stay the same of a value. Files that are read only at the start may move.
Texts canonical(const cli::Setting& row, Texts texts) {
  if (row.lifetime == Lifetime::start) return texts.empty() ? Texts() : Texts{"any"};
  for (std::string& text : texts) {
    if (row.names_files) text.resize(text.find('='));
    if (row.lifetime == Lifetime::columns) text = lower(text);
  }
  if (row.lifetime == Lifetime::columns) std::ranges::sort(texts);
  return texts;
}

cli::SettingValues read_config(const cli::SettingTable& table, const std::string& path) {
  return cli::read_toml(table, path, is_kept_by_a_run(path) ? kRemovedSettings : Texts());
}

}  // namespace

Carry carry_of(Lifetime lifetime, Inheritance kind) {
  using enum Carry;
  // clang-format off
  static const std::map<Lifetime, std::array<Carry, 5>> kRules = {
      //                   resume           restart          continuation  warm_start  prediction
      {Lifetime::columns, {fixed,           needs_accepting, fixed,        dropped,    may_change}},
      {Lifetime::network, {fixed,           needs_accepting, fixed,        may_change, may_change}},
      {Lifetime::order,   {fixed,           needs_accepting, may_change,   dropped,    dropped}},
      {Lifetime::run,     {needs_accepting, needs_accepting, may_change,   dropped,    dropped}},
      {Lifetime::storage, {needs_accepting, needs_accepting, may_change,   dropped,    may_change}},
      {Lifetime::start,   {fixed,           needs_accepting, dropped,      dropped,    dropped}},
      {Lifetime::input,   {may_change,      may_change,      dropped,      dropped,    dropped}},
      {Lifetime::process, {may_change,      may_change,      may_change,   dropped,    dropped}},
      {Lifetime::call,    {dropped,         dropped,         dropped,      dropped,    dropped}}};
  // clang-format on
  return kRules.at(lifetime).at(static_cast<std::size_t>(kind));
}

void SettingHistory::bind(cli::SettingTable table, bool accepts_changes) {
  table_ = std::move(table);
  table_.check();
  given_ = table_.chosen();
  accepts_changes_ = accepts_changes;
}

bool SettingHistory::inherits(const cli::Setting& row, Inheritance kind) const {
  return !given_.contains(row.name) && !given_.contains(row.alternative) &&
         carry_of(row.lifetime, kind) != Carry::dropped;
}

void SettingHistory::require_known(const Record& saved) const {
  for (const bool is_own : {false, true}) {
    for (const auto& [name, texts] : is_own ? saved.own_settings : saved.settings) {
      const cli::Setting* row = table_.find(name);
      if (row == nullptr || row->is_own != is_own)
        fail<InputError>("the run was saved with the setting {}, which this program does not have",
                         quote(name));
    }
  }
}

Texts SettingHistory::inherit(const Record& saved, Inheritance kind) {
  // A warm start may take the weights of another program's model.
  if (kind != Inheritance::warm_start) require_known(saved);
  Texts changes;
  std::set<std::string> changed;
  for (const cli::Setting& row : table_.rows()) {
    const Carry carry = carry_of(row.lifetime, kind);
    if (!given_.contains(row.name) || carry == Carry::dropped || carry == Carry::may_change) continue;
    const std::optional<Texts> before = saved_value(saved, row);
    if (canonical(row, before.value_or(Texts())) == canonical(row, row.get().value())) continue;
    const std::string was = before ? joined(*before, ",") : "not given", now = joined(row.get().value(), ",");
    if (carry == Carry::fixed || !accepts_changes_)
      refuse("{} is {} now, but was {} in the run to be {}; leave it as it was, or {}", setting(row.name),
             now, was, kind == Inheritance::continuation ? "continued" : "resumed",
             carry == Carry::fixed ? advice("start a new run with `warm_start`")
                                   : advice("pass `accept_changes` to go on with the new value"));
    changed.insert(row.name);
    changes.push_back(fmt::format("{} from {} to {}", row.name, was, now));
  }

  // A derived value is left out, and so derived anew, if a setting that it came from is new.
  const bool is_new_run = kind == Inheritance::continuation || kind == Inheritance::warm_start;
  const std::set<std::string>& new_ones = is_new_run ? given_ : changed;
  const auto is_new = [&](const std::string& name) { return new_ones.contains(name); };
  const bool derives_all_anew = kind == Inheritance::restart && accepts_changes_;
  for (const cli::Setting& row : table_.rows()) {
    const std::optional<Texts> before = saved_value(saved, row);
    if (!before || !inherits(row, kind)) continue;
    if (saved.derived.contains(row.name)) {
      if (derives_all_anew || std::ranges::any_of(row.derived_from, is_new)) continue;
      derived_.insert(row.name);
    }
    row.set(*before);
  }
  // A restarted run may go on to inherit from the run that it continues, which must not override these.
  if (kind == Inheritance::restart) given_ = table_.chosen();
  return changes;
}

Texts SettingHistory::left_out_of(const Record& saved) const {
  Texts names;
  for (const cli::Setting& row : table_.rows()) {
    if (row.lifetime != Lifetime::columns && saved_value(saved, row) && inherits(row, Inheritance::restart))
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

Record SettingHistory::record_of(const cli::SettingValues& values, ModelKind kind) const {
  Record record{.kind = kind, .build = Build::current()};
  record.build.program_hash = program_hash(table_.owner);
  for (const auto& [name, texts] : values)
    (table_.find(name)->is_own ? record.own_settings : record.settings)[name] = texts;
  return record;
}

cli::SettingTable SettingHistory::given_rows() const {
  cli::SettingTable some;
  some.owner = table_.owner;
  for (const cli::Setting& row : table_.rows()) {
    if (given_.contains(row.name)) some.add(row);
  }
  return some;
}

Record SettingHistory::record(ModelKind kind) const {
  Record all = record_of(table_.saved_values(), kind);
  all.derived = derived_;
  return all;
}

Record SettingHistory::record_of_given(ModelKind kind) const {
  return record_of(given_rows().saved_values(), kind);
}

Record SettingHistory::record_of_file(const std::string& path) const {
  Record record = record_of(read_config(table_, path), ModelKind::none);
  if (record.settings.contains("auto") && record.settings.at("auto") == Texts{"true"})
    record.kind = ModelKind::blend;
  return record;
}

std::string SettingHistory::to_toml() const { return cli::to_toml(table_); }
std::string SettingHistory::given_to_toml() const { return cli::to_toml(given_rows()); }

OwnFlags SettingHistory::own_flags() const {
  OwnFlags names;
  for (const cli::Setting& row : table_.rows()) {
    if (row.is_own) names.insert(row.name);
  }
  return names;
}

void set_from_file(const cli::SettingTable& table, const std::string& path, const cli::SettingValues& given) {
  cli::SettingValues values = read_config(table, path);
  std::erase_if(values, [&](const auto& entry) {
    return given.contains(entry.first) || given.contains(table.find(entry.first)->alternative);
  });
  table.set(values);
}

}  // namespace shardgrad::detail
