#include "shardgrad/core/base/advice.h"

#include <algorithm>

namespace shardgrad::detail {
namespace {

SettingSpeller current_speller = nullptr;

}  // namespace

void set_setting_speller(SettingSpeller speller) { current_speller = speller; }

std::string setting(std::string_view name, std::string_view value) {
  std::string plain(name);
  std::ranges::replace(plain, '-', '_');
  if (current_speller != nullptr) return current_speller(plain, value);
  return value.empty() ? fmt::format("`{}`", plain) : fmt::format("`{} = {}`", plain, value);
}

std::string with_settings_spelled(std::string_view text) {
  std::string spelled;
  for (;;) {
    const std::size_t open = text.find('`');
    spelled += text.substr(0, open);
    if (open == std::string_view::npos) return spelled;
    const std::size_t close = text.find('`', open + 1);
    if (close == std::string_view::npos) return spelled.append(text.substr(open));
    const std::string_view words = text.substr(open + 1, close - open - 1);
    const std::size_t space = words.find(' ');
    spelled +=
        setting(words.substr(0, space), space == std::string_view::npos ? "" : words.substr(space + 1));
    text.remove_prefix(close + 1);
  }
}

}  // namespace shardgrad::detail
