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
  if (setting.name.starts_with('-'))
    fail("the flag {} must be added without its leading dashes", setting.name);
  if (find(setting.name) != nullptr)
    fail("the flag --{0} exists already; give yours another name, such as --own-{0}", setting.name);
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
    if (find(name) == nullptr) fail<InputError>("there is no setting {}", detail::quote(name));
    find(name)->set(texts);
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

void parse_value(const Setting& /*setting*/, const std::string& text, Separator& value) {
  value.text = separator_named(text);
}

std::string format_value(const Setting& setting, const Separator& value) {
  return value.text.size() == 1 ? format_value(setting, value.text[0]) : value.text;
}

void add_layout(SettingTable& table, TextLayout& layout) {
  table.add("format", &layout.format, "detected unless given").one_of({"csv", "criteo", "libsvm", "libffm"});
  table.add("separator", &layout.separator,
            "between cells, such as ';', tab, space, '::' or '\\001'; detected unless given");
  table.add("header", &layout.header, "whether the first line names the columns; detected unless given")
      .one_of({"yes", "no"});
  table.add("quoting", &layout.quoting, "whether cells are quoted, and how; detected unless given")
      .one_of({"rfc", "backslash", "none"});
  table.add("pad-rows", &layout.pad_rows, "whether short rows end in empty cells; detected unless given")
      .one_of({"yes", "no"});
  table
      .add("label-weights", &layout.label_weights,
           "whether sparse lines start with label:weight; detected unless given")
      .one_of({"yes", "no"});
}

}  // namespace shardgrad::cli
