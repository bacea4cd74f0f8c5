#include <toml++/toml.h>

#include <sstream>

#include "shardgrad/apps/ctr/detail/flag_set.h"
#include "shardgrad/core/detail/file.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/detail/text.h"

namespace shardgrad::ctr::detail {
namespace {

std::string text_of(const toml::node& node, const std::string& place) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  fail<InputError>("{} must be a text, a number, true or false, or a list of these", place);
}

std::string literal(const Flag& flag, const std::string& text) {
  if (!flag.is_text()) return text;
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

}  // namespace

FlagValues FlagSet::read_toml(const std::string& path) const {
  const auto file = shardgrad::detail::File::open(path);
  if (std::filesystem::is_directory(path))
    fail<InputError>("--config: {} is a folder; name the TOML file in it", path);
  toml::table table;
  try {
    table = toml::parse(file.read_text(0, std::min(file.size(), Index{1} << 24)));
  } catch (const toml::parse_error& error) {
    fail<InputError>("{}, line {}: {}", path, error.source().begin.line, error.description());
  }
  FlagValues values;
  for (const auto& [key, node] : table) {
    std::string name(key.str());
    std::ranges::replace(name, '_', '-');
    const std::string line = fmt::format("{}, line {}:", path, key.source().begin.line),
                      place = fmt::format("{} {}", line, key.str());
    const Flag* flag = find(name);
    if (flag == nullptr) fail_unknown(line + " unknown key", "", key.str());
    if (values.contains(name)) fail<InputError>("{} is given twice", place);
    std::vector<std::string>& texts = values[name];
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list) texts.push_back(text_of(item, place));
    } else {
      texts = flag->is_list() && !flag->words ? shardgrad::detail::split(text_of(node, place), ',')
                                              : std::vector{text_of(node, place)};
    }
  }
  return values;
}

std::string FlagSet::to_toml(const FlagValues& values) const {
  std::string text;
  for (const Flag& flag : flags_) {
    const auto found = values.find(flag.name);
    if (found == values.end()) continue;
    std::vector<std::string> items;
    for (const std::string& item : found->second) items.push_back(literal(flag, item));
    text +=
        fmt::format("{} = {}\n", flag.name, flag.is_list() ? "[" + joined(items, ", ") + "]" : items.front());
  }
  return text;
}

}  // namespace shardgrad::ctr::detail
