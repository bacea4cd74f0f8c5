#include "shardgrad/io/schema/column_survey.h"

#include <cmath>
#include <numeric>
#include <set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

// Up to one cell in this many may be a slip, and is then a bad row; more say what the column is.
constexpr Index kCellsPerSlip = 20;
constexpr std::size_t kMostExactDigits = 15;

// As 1,234.5, 1'234, $12, 12 €, 45%, (12) or 12-.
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

bool has_three_decimals(std::string_view cell, std::size_t mark) {
  const std::size_t start = cell.starts_with('-') ? 1 : 0;
  return mark + 4 == cell.size() && mark > start && mark - start <= 3 && cell[start] != '0' &&
         all_digits(cell.substr(mark + 1));
}

// As a balance or a difference does. Ids have a few negative codes at most, or are hashes, half of them
// negative.
bool dips_below_zero(const std::vector<float>& values) {
  std::set<float> just_below;
  Index negative = 0;
  for (const float value : values) {
    negative += value < 0 ? 1 : 0;
    if (value < 0 && value >= -1000) just_below.insert(value);
  }
  return just_below.size() >= 10 && 10 * negative < 4 * std::ssize(values);
}

}  // namespace

float signed_log(float value) {
  return static_cast<float>(std::copysign(std::log1p(std::abs(double{value})), value)) + 0.0F;
}

void ColumnSurvey::Kind::add(std::string_view cell) {
  if (hashes.empty()) example = cell;
  hashes.push_back(hash_text(cell));
}

Index ColumnSurvey::Kind::distinct() {
  std::ranges::sort(hashes);
  Index count = 0;
  for (std::size_t i = 0; i < hashes.size(); ++i) count += i == 0 || hashes[i] != hashes[i - 1] ? 1 : 0;
  return count;
}

void ColumnSurvey::add(const Cell& value) {
  NumberText room;
  const std::string_view cell = spelled(value, room);
  const bool decimal_comma = value.decimal_comma;
  ++rows_;
  if (is_missing(cell)) return;
  const std::optional<double> number = parse_number(cell, decimal_comma);
  const bool is_truth_word = !number && is_one_of(cell, {"true", "false"});
  truth_words_ += is_truth_word ? 1 : 0;
  truth_values_ +=
      (number ? *number == 0 || *number == 1 : is_truth_word || is_one_of(cell, {"t", "f"})) ? 1 : 0;
  if (NumberText time_room; !number && (plain_time(cell, time_room) || cell == "NaT")) ++times_;
  if (!number) return (is_decorated_number(cell) ? decorated_ : texts_).add(cell);
  values_.push_back(static_cast<float>(*number));
  NumberText plain_room;
  std::optional<std::string_view> whole = whole_number(cell, decimal_comma);
  // As R writes 100000 and Java 12345678.
  if (!whole && *number == std::trunc(*number))
    whole = whole_number(respelled_id(cell, Spelling::text, decimal_comma, plain_room), false);
  numbers_.add(whole.value_or(cell));
  const std::size_t mark = cell.find_first_of(".,");
  if (mark != std::string_view::npos && !value.is_real() && has_three_decimals(cell, mark)) {
    three_decimals_.add(cell);
  } else if (mark == std::string_view::npos && std::abs(*number) < 1000) {
    below_thousand_ += *number != 0 ? 1 : 0;
  } else {
    ++ungrouped_;
    if (mark != std::string_view::npos && !whole && decimal_comma)
      ++(cell[mark] == '.' ? clear_points_ : clear_commas_);
  }
  if (whole) {
    id_like_ += whole->size() > kMostExactDigits || (whole->size() > 1 && whole->front() == '0') ? 1 : 0;
  } else {
    // Such as 12e34, which is more often a hexadecimal id.
    ++(cell.find_first_of(".,+-") == std::string_view::npos ? bare_exponents_ : fractions_);
  }
}

Role ColumnSurvey::infer_role(const std::string& name) {
  const Index cells = numbers_.count() + decorated_.count() + texts_.count();
  const bool few_texts =
      texts_.count() * kCellsPerSlip <= cells &&
      (texts_.count() <= 1 || texts_.distinct() < numbers_.distinct() + decorated_.distinct());
  if (!few_texts && fractions_ > 0 && 2 * numbers_.count() > cells) {
    warn(
        fmt::format("column {} holds numbers, but also much text such as {}, so it is read as categories; "
                    "if it is numeric, leave those cells empty",
                    quote(name), quote(texts_.example)));
  }
  if (cells == 0 || !few_texts) return Role::categorical;
  if (decorated_.count() * kCellsPerSlip > cells) {
    refuse(
        "column {} holds numbers such as {}, with a comma, a thousands separator, a unit or an unusual sign; "
        "write them plainly (-1234.5), or pass `categorical` or `multi` for that column",
        quote(name), quote(decorated_.example));
  }
  // A few ids that a spreadsheet has turned into 1.2E+18 do not make the others numeric.
  if (fractions_ * kCellsPerSlip > numbers_.distinct() && fractions_ >= id_like_) return Role::numeric;
  if (id_like_ + bare_exponents_ > 0) return Role::categorical;
  return dips_below_zero(values_) ? Role::numeric : Role::whole;
}

Spelling ColumnSurvey::spelling(Role role) {
  const Index cells = numbers_.count() + decorated_.count() + texts_.count();
  if (role == Role::list || cells == 0) return Spelling::text;
  if (times_ == cells && role == Role::categorical) return Spelling::time;
  if (truth_values_ == cells && (truth_words_ > 0 || numbers_.count() == cells)) return Spelling::boolean;
  if (role != Role::categorical) return Spelling::number;
  if (numbers_.count() < cells || id_like_ + bare_exponents_ > 0) return Spelling::text;
  // Versions 1.1 and 1.10 are two ids.
  const bool has_twins =
      fractions_ > 0 && std::ssize(std::set(values_.begin(), values_.end())) < numbers_.distinct();
  return has_twins ? Spelling::text : Spelling::number;
}

ColumnSurvey::Habits ColumnSurvey::habits_of(std::span<const ColumnSurvey> columns) {
  return {std::ranges::any_of(columns, &ColumnSurvey::clear_points_),
          std::ranges::any_of(columns, &ColumnSurvey::clear_commas_)};
}

std::string ColumnSurvey::doubt(const std::string& name, Habits others) const {
  if (three_decimals_.count() == 0) return "";
  const Habits clear = clear_points_ + clear_commas_ > 0
                           ? habits_of({this, 1})
                           : Habits{others.decimal_points && !others.decimal_commas,
                                    others.decimal_commas && !others.decimal_points};
  const bool other_mark =
      three_decimals_.example.find('.') == std::string::npos ? clear.decimal_points : clear.decimal_commas;
  // True fractions come with 0.123 or 1.25 as well, or else with no whole numbers.
  const bool only_thousands = ungrouped_ == 0 && three_decimals_.count() > 1 && below_thousand_ > 1;
  if (!other_mark && !only_thousands) return "";
  return fmt::format(
      "column {}: {} could be a fraction or thousands, since {}; write numbers without thousands separators",
      quote(name), quote(three_decimals_.example),
      other_mark ? "other numbers use the other decimal mark"
                 : "all numbers without three decimals are whole and below 1000");
}

void ColumnSurvey::fit(Column& column, Index rows) {
  if (values_.empty()) return;
  std::ranges::sort(values_);
  // More rows can afford finer buckets.
  const Index buckets = std::clamp<Index>(std::llround(std::cbrt(rows)), 4, 128), count = std::ssize(values_);
  for (Index i = 1; i < buckets; ++i) {
    const float boundary = values_[i * count / buckets];
    if (boundary < values_.back() && (column.boundaries.empty() || boundary > column.boundaries.back()))
      column.boundaries.push_back(boundary);
  }
  double sum = 0, squares = 0;
  for (const float value : values_) sum += signed_log(value);
  const double mean = sum / static_cast<double>(count);
  for (const float value : values_) squares += std::pow(signed_log(value) - mean, 2);
  const double deviation = std::sqrt(squares / static_cast<double>(count));
  column.centre = static_cast<float>(mean);
  column.scale = deviation > 1e-12 ? static_cast<float>(1 / deviation) : 1;
}

bool ColumnSurvey::nearly_unique(Index rows) {
  const Index repeats = rows_ - numbers_.distinct() - decorated_.distinct() - texts_.distinct();
  // A sample shows a smaller share of repeats than the whole data has.
  return rows_ >= kCellsPerSlip && 50 * repeats * rows <= rows_ * rows_;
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

void TargetSurvey::add(const TargetSpec& target, const Cell& value) {
  constexpr std::size_t kMostKept = 1000, kMostBytes = 100;
  NumberText room;
  const std::string_view cell = spelled(value, room);
  const bool decimal_comma = value.decimal_comma;
  if (target.may_be_missing && is_missing(cell) && !target.parse(cell, decimal_comma)) return;
  ++cells_;
  if (target.task == Task::regression) {
    if (const std::optional<float> number = target.parse(cell, decimal_comma)) numbers_.push_back(*number);
  }
  if (values_.size() < kMostKept) ++values_[std::string(cell.substr(0, kMostBytes))];
  const std::optional<float> label = target.parse(cell, decimal_comma);
  if (!label) {
    ++unreadable_;
  } else if (target.task == Task::binary) {
    ++classes_[*label];
    const std::optional<double> number = parse_number(cell, decimal_comma);
    zeros_ += number == 0 ? 1 : 0;
    minus_ones_ += number == -1 ? 1 : 0;
  }
}

std::string TargetSurvey::values_seen(const TargetSpec* target) const {
  constexpr std::size_t kMostShown = 10;
  std::vector<std::pair<std::string, Index>> commonest(values_.begin(), values_.end());
  if (target != nullptr)
    std::erase_if(commonest, [&](const auto& seen) { return target->parse(seen.first, false) != 0.0F; });
  std::ranges::sort(commonest, {},
                    [](const auto& seen) { return std::pair(-seen.second, std::string_view(seen.first)); });
  std::string text;
  for (std::size_t i = 0; i < std::min(commonest.size(), kMostShown); ++i)
    text += (i == 0 ? "" : ", ") + quote(commonest[i].first);
  return commonest.size() > kMostShown ? text + " and more" : text;
}

void TargetSurvey::check(const TargetSpec& target) const {
  const bool by_default = target.task == Task::binary && target.positive.empty() && !target.threshold;
  const bool many_unreadable = unreadable_ > 1 && 4 * unreadable_ > cells_;
  const bool all_unreadable = cells_ > 0 && unreadable_ == cells_;
  const bool has_three_classes = by_default && zeros_ > 0 && minus_ones_ > 0;
  if (!many_unreadable && !all_unreadable && !has_three_classes) return;

  std::string remedy = target.positive.empty() ? "these must be numbers" : "too many are missing";
  if (by_default) {
    remedy = advice(
        "that is not 1/0, 1/-1, true/false or yes/no. Name the positive values with `positive`, or pass "
        "`label_threshold` or `task regression`");
  }
  if (by_default && target.may_be_missing)
    remedy = advice(
        "that is neither 1/0, 1/-1, true/false, yes/no nor numbers. Name each positive value with "
        "`extra_positive {}=VALUE`, or pass `extra_regression`",
        printable(target.column));
  fail<InputError>("the label column {} holds {}; {}", quote(target.column), values_seen(), remedy);
}

}  // namespace shardgrad::detail
