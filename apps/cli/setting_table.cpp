#include "shardgrad/apps/cli/setting_table.h"

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/dataset.h"

namespace shardgrad::cli {

void SettingTable::section(std::string heading, Lifetime lifetime) {
  heading_ = std::move(heading);
  lifetime_ = lifetime;
}

Setting& SettingTable::add(Setting setting) {
  if (find(setting.name) != nullptr) fail("the flag --{} exists already", setting.name);
  return rows_.emplace_back(std::move(setting));
}

Setting& SettingTable::add(std::string name, Member member, std::string help) {
  return add({std::move(name), std::move(member), std::move(help), heading_, lifetime_});
}

Setting& SettingTable::add_positional(std::string name, Member member, std::string help) {
  Setting& setting = add(std::move(name), std::move(member), std::move(help));
  setting.is_positional = true;
  return setting;
}

const Setting* SettingTable::find(std::string_view name) const {
  const auto found = std::ranges::find(rows_, name, &Setting::name);
  return found == rows_.end() ? nullptr : &*found;
}

void SettingTable::fail_unknown(std::string_view place, std::string_view dashes,
                                std::string_view name) const {
  Texts names;
  for (const Setting& setting : rows_) {
    if (!setting.is_positional) names.push_back(std::string(dashes) + setting.name);
  }
  fail<InputError>("{} {}.{} --help lists the flags", place, detail::quote(name),
                   detail::suggestion(name, names));
}

void SettingTable::set(const SettingValues& values) const {
  for (const auto& [name, texts] : values) {
    if (const Setting* setting = find(name)) setting->set(texts);
  }
}

std::set<std::string> SettingTable::chosen() const {
  std::set<std::string> names;
  for (const Setting& setting : rows_) {
    if (setting.member.is_set()) names.insert(setting.name);
  }
  return names;
}

SettingValues SettingTable::saved_values() const {
  SettingValues values;
  for (const Setting& setting : rows_) {
    if (const std::optional<Texts> texts = setting.get(); texts && setting.lifetime != Lifetime::call)
      values[setting.name] = *texts;
  }
  return values;
}

void SettingTable::check() const {
  for (const Setting& setting : rows_) {
    if (const std::optional<Texts> texts = setting.get(); texts && setting.member.is_set())
      setting.respelled(*texts);
  }
}

void add_layout(SettingTable& table, TextLayout& layout) {
  table.add("format", &layout.format, "detected unless given").one_of({"csv", "criteo", "libsvm", "libffm"});
  table.add("separator", &layout.separator, "between cells: one character, or tab; detected unless given");
  table.add("header", &layout.header, "whether the first line names the columns; detected unless given")
      .one_of({"yes", "no"});
}

}  // namespace shardgrad::cli
