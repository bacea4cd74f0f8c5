#include "shardgrad/apps/cli/setting_table.h"

#include <toml++/toml.h>

#include <sstream>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/file.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/files/json.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::cli {
namespace {

std::string text_of(const toml::node& node, const std::string& place) {
  if (const auto* text = node.as_string()) return detail::unescape_bytes(text->get());
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  fail<InputError>("{} must be a text, a number, true or false, or a list of these", place);
}

std::string literal(const Setting& setting, const std::string& text) {
  // A text with an upper limit may also be a number.
  if (!setting.is_quoted() || (setting.most < HUGE_VAL && detail::parse_number(text))) return text;
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(detail::escape_bytes(text)),
                              toml::format_flags::allow_unicode_strings);
  return out.str();
}

}  // namespace

SettingValues read_toml(const SettingTable& table, const std::string& path, const Texts& passed_over) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (is_directory(status)) detail::refuse("`config`: {} is a folder; name the TOML file in it", path);
  if (is_other(status))
    detail::refuse("`config`: {} is not a regular file; each rank reads it, so write the settings to one",
                   path);
  const auto file = detail::File::open(path);
  toml::table document;
  try {
    document = toml::parse(file.read_text(0, std::min(file.size(), Index{1} << 24)));
  } catch (const toml::parse_error& error) {
    fail<InputError>("{}, line {}: {}", path, error.source().begin.line, error.description());
  }
  SettingValues values;
  for (const auto& [key, node] : document) {
    std::string name(key.str());
    if (table.find(name) == nullptr) std::ranges::replace(name, '_', '-');
    const std::string line = fmt::format("{}, line {}:", path, key.source().begin.line);
    const std::string place = fmt::format("{} {}", line, key.str());
    const Setting* setting = table.find(name);
    if (setting == nullptr && std::ranges::count(passed_over, name) > 0) continue;
    if (setting == nullptr) table.fail_unknown(line + " unknown key", "", key.str());
    if (values.contains(name)) fail<InputError>("{} is given twice", place);

    Texts& texts = values[name];
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list) texts.push_back(text_of(item, place));
    } else if (setting->member.is_list && !setting->takes_words) {
      texts = detail::split(text_of(node, place), ',');
    } else {
      texts = {text_of(node, place)};
    }
  }
  return values;
}

std::string to_toml(const SettingTable& table) {
  const SettingValues values = table.saved_values();
  std::string text;
  for (const Setting& setting : table.rows()) {
    const auto found = values.find(setting.name);
    if (found == values.end()) continue;
    Texts items;
    for (const std::string& item : found->second) items.push_back(literal(setting, item));
    text += fmt::format("{} = {}\n", setting.name,
                        setting.member.is_list ? "[" + detail::joined(items, ", ") + "]" : items.front());
  }
  return text;
}

}  // namespace shardgrad::cli
