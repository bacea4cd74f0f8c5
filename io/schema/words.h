#pragma once

// The words of free text. Their spelling decides a model's keys, so it depends on no locale.

#include <functional>
#include <string_view>

namespace shardgrad::detail {

/// The `list_separator` of a column of free text, which is the list of its words.
constexpr char kBetweenWords = '\x7F';

/// Calls `visit` with each run of letters and digits, in lower case. A Chinese or Japanese character, or an
/// emoji, is a word of its own.
void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit);

}  // namespace shardgrad::detail
