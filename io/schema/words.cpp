#include "shardgrad/io/schema/words.h"

#include <algorithm>
#include <bit>
#include <string>

namespace shardgrad::detail {
namespace {

using CodeRanges = std::initializer_list<std::pair<char32_t, char32_t>>;

bool is_among(char32_t code, CodeRanges ranges) {
  return std::ranges::any_of(ranges, [&](auto range) { return code >= range.first && code <= range.second; });
}

bool separates_words(char32_t code) {
  if (code < 0x80) return !is_among(code, {{'0', '9'}, {'A', 'Z'}, {'a', 'z'}});
  return is_among(code, {{0x80, 0xBF},
                         {0xD7, 0xD7},
                         {0xF7, 0xF7},
                         {0x2000, 0x25FF},
                         {0x3000, 0x303F},
                         {0xFE00, 0xFE6F},
                         {0xFF01, 0xFF0F},
                         {0xFF1A, 0xFF20}});
}

bool is_whole_word(char32_t code) {
  return is_among(code, {{0x2600, 0x27BF}, {0x3040, 0x9FFF}, {0x1F000, 0x3FFFF}});
}

// For Latin, Greek and Cyrillic. Both cases of each have as many bytes.
char32_t small_letter(char32_t code) {
  if (is_among(code, {{'A', 'Z'}, {0xC0, 0xDE}, {0x391, 0x3AB}, {0x410, 0x42F}})) return code + 32;
  if (is_among(code, {{0x400, 0x40F}})) return code + 80;
  if (is_among(code, {{0x100, 0x12F},
                      {0x132, 0x137},
                      {0x14A, 0x177},
                      {0x1A0, 0x1A5},
                      {0x1DE, 0x1EF},
                      {0x1F8, 0x21F},
                      {0x3C2, 0x3C2},
                      {0x460, 0x481},
                      {0x48A, 0x4BF},
                      {0x4D0, 0x52F},
                      {0x1E00, 0x1E95},
                      {0x1EA0, 0x1EFF}}))
    return code | 1;
  if (is_among(code, {{0x139, 0x148}, {0x179, 0x17E}, {0x1AF, 0x1B0}, {0x1CD, 0x1DC}, {0x4C1, 0x4CE}}))
    return code + code % 2;
  const std::size_t accented = std::u32string_view(U"ΆΈΉΊΌΎΏ").find(code);
  return accented == std::u32string_view::npos ? code : U"άέήίόύώ"[accented];
}

}  // namespace

void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) {
  std::string word;
  const auto end_word = [&] {
    if (!word.empty()) visit(word);
    word.clear();
  };
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    const int lead = std::countl_one(first);
    char32_t code = first & 0x7FU >> lead;
    int size = 1;
    for (; size < std::min<int>(lead, 4) && size < std::ssize(text) && (text[size] & 0xC0) == 0x80; ++size)
      code = code << 6 | (text[size] & 0x3F);
    // A byte that is no UTF-8 is most likely a letter of another encoding.
    const bool is_valid = lead == 0 || (lead == size && size > 1);
    if (is_valid && (separates_words(code) || is_whole_word(code))) end_word();
    if (!is_valid) {
      word += text.substr(0, size);
    } else if (const char32_t small = small_letter(code); !separates_words(code)) {
      word += static_cast<char>((first & ~(0x7FU >> lead)) | small >> 6 * (size - 1));
      for (int rest = size - 2; rest >= 0; --rest)
        word += static_cast<char>(0x80 | (small >> 6 * rest & 0x3F));
    }
    if (is_valid && is_whole_word(code)) end_word();
    text.remove_prefix(size);
  }
  end_word();
}

}  // namespace shardgrad::detail
