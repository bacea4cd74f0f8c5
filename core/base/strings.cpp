#include "shardgrad/core/base/strings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <ranges>
#include <tuple>

namespace shardgrad::detail {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (to_lower(c) == to_lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (!text.empty() && (is_space(text.front()) || text.starts_with(kNoBreakSpace)))
    text.remove_prefix(is_space(text.front()) ? 1 : 2);
  while (!text.empty() && (is_space(text.back()) || text.ends_with(kNoBreakSpace)))
    text.remove_suffix(is_space(text.back()) ? 1 : 2);
  return text;
}

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), to_lower);
  return result;
}

bool same_name(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return same_name(text, word); });
}

bool has_name(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::any_of(names, [&](const std::string& each) { return same_name(each, name); });
}

bool natural_less(std::string_view a, std::string_view b) {
  const auto key = [](std::string_view name) {
    const std::size_t stem = name.find_last_not_of("0123456789") + 1;
    return std::tuple(lower(name.substr(0, stem)), name.size(), name.substr(stem));
  };
  return key(a) < key(b);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(trim({part.begin(), part.end()}));
  return parts;
}

std::string joined(const std::vector<std::string>& texts, std::string_view separator) {
  return fmt::to_string(fmt::join(texts, separator));
}

std::string_view next_word(std::string_view& text) {
  const char* start = std::find_if_not(text.begin(), text.end(), is_space);
  const char* end = std::find_if(start, text.end(), is_space);
  text = {end, text.end()};
  return {start, end};
}

std::string printable(std::string_view text) {
  const auto byte = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  // U+0080 to U+009F, which are two bytes in UTF-8.
  const auto starts_wide_control = [&](std::size_t i) {
    return byte(i) == 0xC2 && (byte(i + 1) & 0xE0) == 0x80;
  };
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_control =
        byte(i) < ' ' || byte(i) == 0x7F || starts_wide_control(i) || (i > 0 && starts_wide_control(i - 1));
    shown += is_control ? fmt::format("\\x{:02x}", byte(i)) : std::string(1, text[i]);
  }
  return shown;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kMostShown = 60;
  return "'" + printable(text.substr(0, kMostShown)) + (text.size() > kMostShown ? "...'" : "'");
}

std::string csv_cell(std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos) return std::string(text);
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  const auto nearest =
      std::ranges::min_element(known, {}, [&](const std::string& each) { return edit_distance(word, each); });
  if (nearest == known.end() || edit_distance(word, *nearest) > std::max<std::size_t>(2, word.size() / 2))
    return "";
  return fmt::format(" Did you mean {}?", quote(*nearest));
}

}  // namespace shardgrad::detail
