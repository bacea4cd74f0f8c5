#include "shardgrad/io/sources/cell_values.h"

#include <fast_float/fast_float.h>

#include <cfloat>
#include <cmath>

namespace shardgrad::detail {

std::optional<std::string_view> whole_number(std::string_view cell, bool decimal_comma) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t point = std::min(cell.find_first_of(decimal_comma ? ".," : "."), cell.size());
  const std::string_view head = cell.substr(0, point);
  if (!all_digits(head.substr(head.starts_with('-') ? 1 : 0))) return std::nullopt;
  return cell.find_first_not_of('0', point + 1) == std::string_view::npos ? std::optional(head)
                                                                          : std::nullopt;
}

bool is_missing(std::string_view cell) {
  return cell.empty() || (!is_digit(cell.back()) && is_one_of(cell, {"na", "nan", "?", "n/a", "null", "none",
                                                                     "#n/a", "<na>", "\\n", "-"}));
}

bool is_surely_missing(std::string_view cell) {
  if (cell.size() > 4) return false;
  return cell.empty() || cell == "\\N" || cell == "null" || cell == "NULL" || cell == "nan" ||
         cell == "NaN" || cell == "<NA>" || cell == "#N/A";
}

std::optional<double> parse_number(std::string_view cell, bool decimal_comma) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const char point = decimal_comma && cell.find(',') != std::string_view::npos ? ',' : '.';
  double value = 0;
  const auto [end, error] =
      fast_float::from_chars_advanced(cell.data(), cell.data() + cell.size(), value,
                                      fast_float::parse_options(fast_float::chars_format::general, point));
  if (error != std::errc() || end != cell.data() + cell.size() || !(std::abs(value) <= FLT_MAX))
    return std::nullopt;
  return value;
}

bool is_code(std::string_view cell) {
  const auto is_letter = [](char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); };
  const auto is_part = [&](char c) {
    return is_letter(c) || is_digit(c) || c == '.' || c == '_' || c == '-';
  };
  // Small letters after a number are more often its unit.
  return std::ranges::all_of(cell, is_part) && std::ranges::any_of(cell, is_digit) &&
         (is_letter(cell.front()) || (cell.back() >= 'A' && cell.back() <= 'Z'));
}

bool is_rounded(const Cell& cell) {
  const bool has_exponent =
      cell.text.size() > 4 && is_one_of(cell.text.substr(cell.text.size() - 4, 2), {"e+"});
  if (!cell.is_real() && !has_exponent) return false;
  const double size =
      std::abs(has_exponent ? parse_number(cell.text, cell.decimal_comma).value_or(0) : cell.real);
  return size >= (cell.kind == Cell::Kind::float32 ? 0x1p24 : 0x1p53) && size <= 0x1p64;
}

std::optional<float> parse_boolean(std::string_view cell, bool decimal_comma) {
  if (cell.size() == 1 && (cell[0] == '0' || cell[0] == '1')) return static_cast<float>(cell[0] - '0');
  if (is_one_of(cell, {"true", "yes"})) return 1.0F;
  if (is_one_of(cell, {"false", "no"})) return 0.0F;
  const std::optional<double> number = parse_number(cell, decimal_comma);
  if (number == 1) return 1.0F;
  return number == 0 || number == -1 ? std::optional(0.0F) : std::nullopt;
}

}  // namespace shardgrad::detail
