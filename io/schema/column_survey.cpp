#include "shardgrad/io/schema/column_survey.h"

#include <cmath>
#include <numeric>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kMostExactDigits = 15;

bool has_three_decimals(std::string_view cell, std::size_t mark) {
  const std::size_t start = cell.starts_with('-') ? 1 : 0;
  return mark + 4 == cell.size() && mark > start && mark - start <= 3 && cell[start] != '0' &&
         all_digits(cell.substr(mark + 1));
}

// As a spreadsheet or a float32 writes a long number, in 1.23456E+12. R's 1e+05 is exact.
bool has_lost_digits(std::string_view cell, double number) {
  const std::size_t plus = cell.rfind('+');
  return plus != std::string_view::npos && plus >= 7 && std::abs(number) >= std::pow(10, plus - 2) &&
         std::abs(number) <= 0x1p64;
}

// As %.1f writes a double that is too large for each whole number to have one.
bool spells_out_a_double(std::string_view cell, double number) {
  return std::abs(number) >= 0x1p53 && std::abs(number) <= 0x1p64 &&
         cell.starts_with(fmt::format("{:.1f}", number));
}

}  // namespace

bool is_decorated_number(std::string_view cell) {
  std::string bare(cell);
  for (const std::string_view mark : {"\xE2\x82\xAC", "\xC2\xA3", "\xC2\xA5", "\xE2\x88\x92", "$", "%"}) {
    if (const std::size_t at = bare.find(mark); at != std::string::npos) bare.erase(at, mark.size());
  }
  std::string_view rest = trim(bare);
  if (rest.starts_with('(') && rest.ends_with(')')) rest = rest.substr(1, rest.size() - 2);
  if (rest.starts_with('-'))
    rest.remove_prefix(1);
  else if (rest.ends_with('-'))
    rest.remove_suffix(1);
  const auto take_digits = [&] {
    const std::size_t count = std::min(rest.find_first_not_of("0123456789"), rest.size());
    rest.remove_prefix(count);
    return count;
  };
  const std::size_t leading = take_digits();
  if (leading == 0) return false;
  for (const std::string_view mark : {",", ".", " ", "'", "\xC2\xA0", "\xE2\x80\xAF"}) {
    std::string_view groups = rest;
    while (leading <= 3 && groups.starts_with(mark) && groups.size() >= mark.size() + 3 &&
           all_digits(groups.substr(mark.size(), 3))) {
      groups.remove_prefix(mark.size() + 3);
    }
    if (groups.empty() || ((groups[0] == '.' || groups[0] == ',') && all_digits(groups.substr(1)) &&
                           (groups.size() == rest.size() || groups[0] != mark[0])))
      return true;
  }
  return false;
}

void ColumnSurvey::Tally::add(std::string_view cell) {
  if (hashes.empty()) example = cell;
  hashes.push_back(hash_text(cell));
}

Index ColumnSurvey::Tally::distinct() {
  std::ranges::sort(hashes);
  Index count = 0;
  for (std::size_t i = 0; i < hashes.size(); ++i) count += i == 0 || hashes[i] != hashes[i - 1] ? 1 : 0;
  return count;
}

void ColumnSurvey::add(const Cell& value) {
  NumberText buffer;
  const std::string_view cell = spelled(value, buffer);
  const bool decimal_comma = value.decimal_comma;
  ++rows;
  if (is_missing(cell)) return;
  const std::optional<double> number = parse_number(cell, decimal_comma);
  const bool is_truth_word = !number && is_one_of(cell, {"true", "false"});
  truth_words += is_truth_word ? 1 : 0;
  truth_values +=
      (number ? *number == 0 || *number == 1 : is_truth_word || is_one_of(cell, {"t", "f"})) ? 1 : 0;
  if (NumberText time_buffer; !number && (plain_time(cell, time_buffer) || cell == "NaT")) ++times;
  codes += !number && is_code(cell) ? 1 : 0;
  if (!number) return (is_decorated_number(cell) ? decorated : texts).add(cell);
  const bool is_beyond_its_float = is_rounded(value) || spells_out_a_double(cell, *number);
  if (is_beyond_its_float || (!value.is_real() && has_lost_digits(cell, *number))) {
    rounded.add(cell);
    rounded_early += value.kind == Cell::Kind::float32 || !is_beyond_its_float ? 1 : 0;
  }
  values.push_back(static_cast<float>(*number));
  NumberText plain_buffer;
  std::optional<std::string_view> whole = whole_number(cell, decimal_comma);
  // R writes 100000 as 1e+05, and Java 12345678 as 1.2345678E7.
  if (!whole && *number == std::trunc(*number))
    whole = whole_number(respelled_id(cell, Spelling::text, decimal_comma, plain_buffer), false);
  numbers.add(whole.value_or(cell));
  const std::size_t mark = cell.find_first_of(".,");
  if (mark != std::string_view::npos && !value.is_real() && has_three_decimals(cell, mark)) {
    three_decimals.add(cell);
  } else if (mark == std::string_view::npos && std::abs(*number) < 1000) {
    below_thousand += *number != 0 ? 1 : 0;
  } else {
    ++ungrouped;
    if (mark != std::string_view::npos && !whole && decimal_comma)
      ++(cell[mark] == '.' ? clear_points : clear_commas);
  }
  if (whole) {
    id_like += whole->size() > kMostExactDigits || (whole->size() > 1 && whole->front() == '0') ? 1 : 0;
  } else {
    ++(cell.find_first_of(".,+-") == std::string_view::npos ? bare_exponents : fractions);
  }
}

std::vector<std::string> thousands_doubts(std::span<const ColumnSurvey> surveys, const DataSchema& schema) {
  const bool any_points = std::ranges::any_of(surveys, &ColumnSurvey::clear_points);
  const bool any_commas = std::ranges::any_of(surveys, &ColumnSurvey::clear_commas);
  std::vector<std::string> doubts(surveys.size());
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    const ColumnSurvey& seen = surveys[c];
    if (seen.three_decimals.count() == 0) continue;
    // The column's own fractions show its decimal mark. Without any, the other columns do if they agree.
    const bool has_own = seen.clear_points + seen.clear_commas > 0;
    const bool uses_points = has_own ? seen.clear_points > 0 : any_points && !any_commas;
    const bool uses_commas = has_own ? seen.clear_commas > 0 : any_commas && !any_points;
    const bool other_mark =
        seen.three_decimals.example.find('.') == std::string::npos ? uses_points : uses_commas;
    // True fractions come with 0.123 or 1.25 as well, or else with no whole numbers.
    const bool only_thousands =
        seen.ungrouped == 0 && seen.three_decimals.count() > 1 && seen.below_thousand > 1;
    if (!other_mark && !only_thousands) continue;
    doubts[c] = fmt::format(
        "column {}: {} could be a fraction or thousands, since {}; write numbers without thousands "
        "separators",
        quote(schema.columns[c].name), quote(seen.three_decimals.example),
        other_mark ? "other numbers use the other decimal mark"
                   : "all numbers without three decimals are whole and below 1000");
  }
  return doubts;
}

void ColumnSurvey::refuse_rounded_ids(const std::string& column, bool may_be_numeric) const {
  if (rounded.count() * kCellsPerSlip <= rows) return;
  // Whole tables are cast to float32 or pass through a spreadsheet, large quantities too, so there only a
  // name tells that these are ids.
  const std::string name = lower(column);
  const bool names_ids = (name.ends_with("id") && !name.ends_with("bid") && !name.ends_with("paid")) ||
                         is_one_of(name, {"user", "item"});
  const bool has_fractions =
      std::ranges::any_of(values, [](float value) { return value != std::trunc(value); });
  if (may_be_numeric && (has_fractions || (rounded_early > 0 && !names_ids))) return;
  fail<InputError>(
      "column {}: {} {}{}", quote(column), quote(rounded.example), kRoundedId,
      may_be_numeric ? advice("; if it is a quantity, pass `numeric {}`", printable(column)) : "");
}

bool ColumnSurvey::is_nearly_unique(Index all_rows) {
  const Index repeats = rows - numbers.distinct() - decorated.distinct() - texts.distinct();
  // A sample shows a smaller share of repeats than the whole data has.
  return rows >= kCellsPerSlip && 50 * repeats * all_rows <= rows * rows;
}

void TargetSurvey::fit(Column& column) const {
  if (numbers_.empty()) return;
  const auto count = static_cast<double>(numbers_.size());
  const double mean = std::accumulate(numbers_.begin(), numbers_.end(), 0.0) / count;
  double squares = 0;
  for (const float number : numbers_) squares += (number - mean) * (number - mean);
  const double deviation = squares / count > 1e-30 ? std::sqrt(squares / count) : 1;
  if (std::abs(mean) < 5 && deviation > 0.2 && deviation < 5) return;
  column.centre = static_cast<float>(mean);
  column.scale = static_cast<float>(1 / deviation);
}

void TargetSurvey::add(const Cell& value) {
  const TargetSpec& target = *target_;
  constexpr std::size_t kMostKept = 1000, kMostBytes = 100;
  NumberText buffer;
  const std::string_view cell = spelled(value, buffer);
  const bool decimal_comma = value.decimal_comma;
  const std::optional<float> label = target.parse(cell, decimal_comma);
  if (target.may_be_missing && is_missing(cell) && !label) return;
  ++cells_;
  if (values_.size() < kMostKept) ++values_[std::string(cell.substr(0, kMostBytes))];
  if (!label) {
    ++unreadable_;
  } else if (target.task == Task::regression) {
    numbers_.push_back(*label);
  } else if (target.task != Task::multiclass) {
    ++classes_[*label];
    const std::optional<double> number = parse_number(cell, decimal_comma);
    zeros_ += number == 0 ? 1 : 0;
    minus_ones_ += number == -1 ? 1 : 0;
  }
}

std::string TargetSurvey::values_seen(bool only_negative) const {
  constexpr std::size_t kMostShown = 10;
  std::vector<std::pair<std::string, Index>> commonest(values_.begin(), values_.end());
  if (only_negative)
    std::erase_if(commonest, [&](const auto& seen) { return target_->parse(seen.first, false) != 0.0F; });
  std::ranges::sort(commonest, {},
                    [](const auto& seen) { return std::pair(-seen.second, std::string_view(seen.first)); });
  std::string text;
  for (std::size_t i = 0; i < std::min(commonest.size(), kMostShown); ++i)
    text += (i == 0 ? "" : ", ") + quote(commonest[i].first);
  return commonest.size() > kMostShown ? text + " and more" : text;
}

void TargetSurvey::check() const {
  const TargetSpec& target = *target_;
  const bool by_default = target.reads_booleans();
  const bool many_unreadable = unreadable_ > 1 && 4 * unreadable_ > cells_;
  const bool all_unreadable = cells_ > 0 && unreadable_ == cells_;
  const bool has_three_classes = (by_default || target.reads_grades()) && zeros_ > 0 && minus_ones_ > 0;
  if (!many_unreadable && !all_unreadable && !has_three_classes) return;

  std::string remedy =
      !target.positive.empty()                            ? "too many are missing"
      : target.task == Task::ranking && !target.threshold ? "these must be numbers of 0 or more"
      : target.task == Task::multiclass
          ? "too many are no class of the model, or count as missing, as NA and null do; rename such a class"
          : "these must be numbers";
  if (by_default) {
    remedy = advice(
        "that is not 1/0, 1/-1, true/false or yes/no. Name the positive values with `positive`, or pass "
        "`label_threshold`, `task regression` or `task multiclass`");
  }
  if (by_default && target.may_be_missing)
    remedy = advice(
        "that is neither 1/0, 1/-1, true/false, yes/no nor numbers. Name each positive value with "
        "`extra_positive {}=VALUE`, or pass `extra_regression`",
        printable(target.column));
  fail<InputError>("the label column {} holds {}; {}", quote(target.column), values_seen(), remedy);
}

}  // namespace shardgrad::detail
