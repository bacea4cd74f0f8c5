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

constexpr const char* kProgramKey = "program";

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

toml::table parsed(std::string_view text, const std::string& path) try {
  return toml::parse(text);
} catch (const toml::parse_error& error) {
  fail<InputError>("{}, line {}: {}", path, error.source().begin.line, error.description());
}

toml::table parsed_file(const std::string& path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if (is_directory(status)) detail::refuse("`config`: {} is a folder; name the TOML file in it", path);
  if (is_other(status))
    detail::refuse("`config`: {} is not a regular file; each rank reads it, so write the settings to one",
                   path);
  const auto file = detail::File::open(path);
  return parsed(file.read_text(0, std::min(file.size(), Index{1} << 24)), path);
}

// A model may have taken that name for a flag.
bool names_program(const SettingTable& table) {
  return !table.owner.name.empty() && table.find(kProgramKey) == nullptr;
}

SettingValues values_in(const toml::table& document, const SettingTable& table, const std::string& path,
                        const Texts& passed_over) {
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

}  // namespace

SettingValues read_toml(const SettingTable& table, const std::string& path, const Texts& passed_over) {
  toml::table document = parsed_file(path);
  if (const toml::node* program = document.get(kProgramKey); program != nullptr && names_program(table)) {
    if (const std::string name = text_of(*program, path + ": program"); name != table.owner.name)
      fail<InputError>(
          "{} holds the settings of {}, and this is {}; use that program or its plug-in, or to train this "
          "one's model, remove the line 'program'",
          path, detail::quote(name), detail::quote(table.owner.name));
    document.erase(kProgramKey);
  }
  return values_in(document, table, path, passed_over);
}

std::optional<std::string> peek_toml(const std::string& path, const std::string& key) {
  const toml::table document = parsed_file(path);
  return document.contains(key) ? std::optional(text_of(document.at(key), path + ": " + key)) : std::nullopt;
}

void set_defaults(const SettingTable& table, std::optional<Lifetime> only) {
  const std::string place = "the defaults of " + table.owner.name;
  const std::set<std::string> chosen = table.chosen();
  for (const auto& [name, texts] : values_in(parsed(table.owner.defaults, place), table, place, {})) {
    const Setting& row = *table.find(name);
    if (row.lifetime == Lifetime::call || row.lifetime == Lifetime::start)
      fail("{} cannot hold {}, which only a caller can give", place, name);
    if (!chosen.contains(name) && !chosen.contains(row.alternative) &&
        only.value_or(row.lifetime) == row.lifetime)
      row.set(texts);
  }
}

std::string to_toml(const SettingTable& table) {
  const SettingValues values = table.saved_values();
  std::string name = table.owner.name;
  std::string text =
      names_program(table) ? fmt::format("{} = {}\n", kProgramKey, literal({kProgramKey, &name}, name)) : "";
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
