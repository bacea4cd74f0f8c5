#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace shardgrad::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r'; }
inline bool all_digits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

/// Drops spaces, tabs, carriage returns and no-break spaces from both ends.
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
bool same_name(std::string_view a, std::string_view b);
/// Ignores case, as `same_name` does.
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words);
/// Whether one of `names` is the same name.
bool has_name(const std::vector<std::string>& names, std::string_view name);
/// Orders C2 before C10, and ignores case.
bool natural_less(std::string_view a, std::string_view b);
std::vector<std::string> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string>& texts, std::string_view separator);
/// Takes the next word off the front of `text`; empty at the end.
std::string_view next_word(std::string_view& text);

/// With control characters, which a terminal would obey, written as \x1b.
std::string printable(std::string_view text);
/// Printable, shortened and in quotes, for a message.
std::string quote(std::string_view text);
/// In double quotes, if a comma-separated file needs them.
std::string csv_cell(std::string_view text);
/// " Did you mean 'x'?" if one of `known` is close to `word`.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

}  // namespace shardgrad::detail
