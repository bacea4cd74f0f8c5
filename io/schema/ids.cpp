#include "shardgrad/io/schema/ids.h"

#include <charconv>
#include <cmath>

#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

// Beyond this a float has lost digits, and two ids could become one.
constexpr double kMostExactWhole = 1e15;

std::string_view plain_number(std::string_view cell, Spelling spelling, bool decimal_comma,
                              NumberText& buffer) {
  const bool is_any_number = spelling == Spelling::number;
  // Among texts, +49 may be a dialling code and 12e3 a hexadecimal id.
  if (!is_any_number && (cell.starts_with('+') || cell.find_first_of(".,+") == std::string_view::npos))
    return cell;
  if (const std::optional<std::string_view> whole = whole_number(cell, decimal_comma))
    return *whole == "-0" ? "0" : *whole;
  const std::optional<double> number = parse_number(cell, decimal_comma);
  if (!number || std::abs(*number) >= kMostExactWhole) return cell;
  if (*number == std::trunc(*number))
    return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), std::llround(*number)).ptr};
  return is_any_number ? spelled({.kind = Cell::Kind::float64, .real = *number}, buffer) : cell;
}

bool is_gap(char c) { return is_space(c) || c == '\n' || c == ','; }

// Takes a quoted text, a number or a word off the front.
std::string_view take_item(std::string_view& text) {
  std::size_t size = 1;
  if (text[0] == '\'' || text[0] == '"') {
    while (size < text.size() && text[size] != text[0]) size += text[size] == '\\' ? 2 : 1;
    ++size;
  } else {
    while (size < text.size() && !is_gap(text[size]) && text[size] != ')') ++size;
  }
  const std::string_view item = text.substr(0, size);
  text.remove_prefix(item.size());
  return item;
}

// What stands between the brackets, or nothing.
std::optional<std::string_view> inside_brackets(std::string_view text) {
  if (text == "set()") return "";
  if (text.starts_with("array([") && text.ends_with(')')) text = text.substr(6, text.rfind(']') - 5);
  if (text.size() < 2) return std::nullopt;
  const bool is_tuple =
      text[0] == '(' && text.back() == ')' && (text.size() == 2 || text.find(',') != std::string_view::npos);
  if (!is_tuple && !(text[0] == '[' && text.back() == ']') && !(text[0] == '{' && text.back() == '}'))
    return std::nullopt;
  return text.substr(1, text.size() - 2);
}

}  // namespace

std::string_view respelled_id(std::string_view cell, Spelling spelling, bool decimal_comma,
                              NumberText& buffer) {
  if (spelling == Spelling::text ? is_surely_missing(cell) : is_missing(cell)) return "";
  if (spelling == Spelling::time) return cell == "NaT" ? "" : plain_time(cell, buffer).value_or(cell);
  const std::string_view token = is_digit(cell.back()) || cell.back() == '.'
                                     ? plain_number(cell, spelling, decimal_comma, buffer)
                                     : cell;
  if (spelling != Spelling::boolean) return token;
  if (is_one_of(token, {"true", "t", "1"})) return "true";
  return is_one_of(token, {"false", "f", "0"}) ? "false" : token;
}

bool ListLiteral::parse(std::string_view text) {
  const std::optional<std::string_view> inside = inside_brackets(text);
  if (!inside) return false;
  items.clear();
  is_abridged = false;
  for (text = *inside;;) {
    while (!text.empty() && is_gap(text[0])) text.remove_prefix(1);
    if (text.empty()) return true;
    // NumPy 2 prints its scalars with their type.
    const bool is_wrapped = text.starts_with("np.") && text.find('(') < text.size() - 1;
    if (is_wrapped) text.remove_prefix(text.find('(') + 1);
    std::string_view item = take_item(text);
    if (is_wrapped && text.starts_with(')')) text.remove_prefix(1);
    if (!text.empty() && !is_gap(text[0])) return false;

    if (item == "...") {
      is_abridged = true;
    } else if (item.size() >= 2 && (item[0] == '\'' || item[0] == '"') && item.back() == item[0]) {
      items.push_back(id_token(item.substr(1, item.size() - 2), false));
    } else if (all_digits(item) || parse_number(item)) {
      items.push_back(whole_number(item, false).value_or(item));
    } else if (item == "None" || item == "nan") {
      items.emplace_back();
    } else {
      return false;
    }
  }
}

}  // namespace shardgrad::detail
