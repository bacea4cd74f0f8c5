#pragma once

// Messages that name settings. The library calls a setting by its name in the configuration, such as
// max_keys. A program whose users know it as a flag says so once, through `set_setting_speller`.

#include <set>
#include <string>
#include <string_view>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

/// Gets a setting's name with underscores, and a value to give it, which may be empty.
using SettingSpeller = std::string (*)(std::string_view name, std::string_view value);

/// For the whole process; null brings back the library's spelling.
void set_setting_speller(SettingSpeller speller);

/// For the whole process: the settings that this program has, with dashes. Advice to use others is left out.
void set_known_settings(std::set<std::string> names);

/// A setting as the user writes it: `max_keys`, or `header = yes`.
std::string setting(std::string_view name, std::string_view value = {});

/// Replaces each `name` or `name value` in backquotes by the user's spelling, and formats the result. A
/// clause after a semicolon is left out if it names a setting that the program lacks.
std::string format_advice(std::string_view format, fmt::format_args args);

/// Formats a message whose format names settings in backquotes. Backquotes in the arguments stay as they are.
template <class... Args>
std::string advice(fmt::format_string<Args...> format, Args&&... args) {
#if FMT_VERSION >= 100000
  const fmt::string_view text = format.get();
#else
  const fmt::string_view text = format;
#endif
  return format_advice({text.data(), text.size()}, fmt::make_format_args(args...));
}

/// Throws such a message.
template <class E = InputError, class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw E(advice(format, std::forward<Args>(args)...));
}

}  // namespace shardgrad::detail
