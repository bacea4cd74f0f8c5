#include "shardgrad/core/base/advice.h"

#include <algorithm>

namespace shardgrad::detail {
namespace {

SettingSpeller current_speller = nullptr;
std::set<std::string> known_settings;  // empty if all are

bool is_known_setting(std::string name) {
  std::ranges::replace(name, '_', '-');
  return known_settings.empty() || known_settings.contains(name);
}

}  // namespace

void set_setting_speller(SettingSpeller speller) { current_speller = speller; }

void set_known_settings(std::set<std::string> names) { known_settings = std::move(names); }

std::string setting(std::string_view name, std::string_view value) {
  std::string plain(name);
  std::ranges::replace(plain, '-', '_');
  if (current_speller != nullptr) return current_speller(plain, value);
  return value.empty() ? fmt::format("`{}`", plain) : fmt::format("`{} = {}`", plain, value);
}

std::string format_advice(std::string_view format, fmt::format_args args) {
  // A clause that goes is first formatted, between two of these, since later arguments are counted past its
  // own.
  constexpr std::string_view kCut = "\x01\x02";
  std::string spelled, clause;
  bool is_cut = false;
  const auto end_clause = [&] {
    spelled += is_cut && clause.starts_with(';') ? fmt::format("{0}{1}{0}", kCut, clause) : clause;
    clause.clear();
    is_cut = false;
  };
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] == ';') end_clause();
    const std::size_t close = format[at] == '`' ? format.find('`', at + 1) : std::string_view::npos;
    if (close == std::string_view::npos) {
      clause += format[at];
      continue;
    }
    const std::string_view words = format.substr(at + 1, close - at - 1),
                           name = words.substr(0, words.find(' '));
    clause += setting(name, words.substr(std::min(name.size() + 1, words.size())));
    is_cut = is_cut || !is_known_setting(std::string(name));
    at = close;
  }
  end_clause();
  std::string text = fmt::vformat(spelled, args);
  for (std::size_t start = text.find(kCut); start != std::string::npos; start = text.find(kCut, start))
    text.erase(start, text.find(kCut, start + 1) - start + kCut.size());
  return text;
}

}  // namespace shardgrad::detail
