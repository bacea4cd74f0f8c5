// Numbers. They reach a model as a logarithm, as the id of a quantile bucket, or as both. Whole numbers,
// which may as well be ids, are also hashed.

#include "shardgrad/io/schema/kinds/number.h"

#include <cfloat>
#include <cmath>
#include <set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::detail {
namespace {

// A balance or a difference dips below zero. Ids have a few negative codes at most, or are hashes, of which
// half are negative.
bool dips_below_zero(const std::vector<float>& values) {
  std::set<float> just_below;
  Index negative = 0;
  for (const float value : values) {
    negative += value < 0 ? 1 : 0;
    if (value < 0 && value >= -1000) just_below.insert(value);
  }
  return just_below.size() >= 10 && 10 * negative < 4 * std::ssize(values);
}

// Such as postal or stock codes, which all have as many digits.
bool are_of_one_length(const std::vector<float>& values) {
  if (values.empty()) return false;
  const auto [least, most] = std::ranges::minmax(values);
  return least >= 1000 && std::floor(std::log10(least)) == std::floor(std::log10(most));
}

// Under `Spelling::exact`, +5.50, 5.5 and 5,5 are still one id in a column of numbers.
std::string exact_number_id(std::string_view number, bool decimal_comma) {
  if (const std::optional<std::string_view> whole = whole_number(number, decimal_comma))
    return std::string(*whole);
  std::string id(number.substr(number.starts_with('+') ? 1 : 0));
  std::ranges::replace(id, ',', '.');
  if (id.find_first_of("eE") == std::string::npos)
    id.erase(std::max<std::size_t>(1, id.find_last_not_of('0') + 1));
  return id;
}

void put_real(const ColumnPlan& plan, double number, RowFeatures& row) {
  const auto value = static_cast<float>(number);
  put_number(plan, signed_log(value), bucket_of(value, plan.boundaries), /*is_missing=*/false, row);
}

class NumberKind final : public ColumnKind {
 public:
  std::optional<Role> recognise(ColumnSurvey& seen, const std::string& name) const override {
    const Index cells = seen.filled();
    const bool few_texts = seen.texts.count() * kCellsPerSlip <= cells &&
                           (seen.texts.count() <= 1 ||
                            seen.texts.distinct() < seen.numbers.distinct() + seen.decorated.distinct());
    if (!few_texts && seen.fractions > 0 && 2 * seen.numbers.count() > cells) {
      warn(
          fmt::format("column {} holds numbers, but also much text such as {}, so it is read as categories; "
                      "if it is numeric, leave those cells empty",
                      quote(name), quote(seen.texts.example)));
    }
    if (cells == 0 || !few_texts || seen.codes > 1) return std::nullopt;
    if (seen.decorated.count() * kCellsPerSlip > cells) {
      refuse(
          "column {} holds numbers such as {}, with a comma, a thousands separator, a unit or an unusual "
          "sign; write them plainly (-1234.5), or pass `categorical` or `multi` for that column",
          quote(name), quote(seen.decorated.example));
    }
    // A few ids that a spreadsheet has turned into 1.2E+18 do not make the others numeric.
    if (seen.fractions * kCellsPerSlip > seen.numbers.distinct() && seen.fractions >= seen.id_like)
      return Role::numeric;
    if (seen.id_like + seen.bare_exponents > 0) return std::nullopt;
    return dips_below_zero(seen.values) ? Role::numeric : Role::whole;
  }

  void survey(const Column& /*column*/, const Cell& cell, const DataSchema& schema,
              ColumnSurvey& seen) const override {
    if (schema.encoding != NumericEncoding::log) seen.add(cell);
  }

  void fit(ColumnSurvey& seen, const DataSchema& schema, Index rows, Column& column) const override {
    if (seen.filled() > 0) column.spelling = seen.is_boolean() ? Spelling::boolean : Spelling::number;
    // So many words, such as "other" or "unknown", are no slips, and nor is any among codes.
    column.takes_words =
        column.role == Role::whole && !seen.is_boolean() &&
        (seen.texts.count() >= std::max<Index>(10, seen.filled() / 200) || are_of_one_length(seen.values));
    if (schema.encoding != NumericEncoding::log && !seen.values.empty())
      fit_numbers(seen.values, rows, column);
  }

  void inherit(const DataSchema& earlier, const Column& before, Column& column) const override {
    if (earlier.encoding == NumericEncoding::log) return;
    column.boundaries = before.boundaries;
    column.centre = before.centre;
    column.scale = before.scale;
  }

  Inputs::Slots add_inputs(const Column& column, const DataSchema& schema, Inputs& inputs) const override {
    const std::string name = lower(column.name);
    Inputs::Slots slots;
    if (column.role == Role::whole) slots.id = add_input(inputs.fields, name);
    if (schema.encoding != NumericEncoding::log) slots.bucket = add_input(inputs.fields, name + "#bucket");
    if (schema.encoding != NumericEncoding::buckets) {
      slots.dense = add_input(inputs.dense, name);
      slots.dense_count = 1;
    }
    return slots;
  }

  std::optional<Index> profiled_ids(const Column& column) const override { return column.has_ids() ? 1 : 0; }

  void profile(const Column& column, const Cell& cell, ColumnSample& sample) const override {
    NumberText buffer;
    std::string_view text = spelled(cell, buffer);
    if (is_missing(text)) return;
    const double number =
        parse_number(text, cell.decimal_comma).value_or(parse_boolean(text, false).value_or(0));
    if (number != 0) sample.numbers.push_back(static_cast<float>(number));
    if (column.spelling == Spelling::boolean) text = number == 0 ? "0" : "1";
    if (!column.has_ids()) return sample.add_filled(text);
    id_kind().profile(column, Cell::of(text, cell.decimal_comma), sample);
  }

  void prepare(const Inputs& inputs, ColumnPlan& plan) const override {
    if (plan.slots.bucket < 0) return;
    const std::vector<float>& boundaries = plan.column->boundaries;
    plan.boundaries = boundaries;
    plan.boundaries.resize((boundaries.size() + 15) / 16 * 16, INFINITY);
    constexpr int kSmallNumbers = 1024;
    std::uint8_t below = 0;  // a schema has at most 128 buckets
    for (int number = 0; number < kSmallNumbers; ++number) {
      while (below < boundaries.size() && boundaries[below] < static_cast<float>(number)) ++below;
      plan.small_buckets.push_back(below);
    }

    const std::string& field = inputs.fields[plan.slots.bucket];
    for (std::size_t bucket = 0; bucket <= boundaries.size(); ++bucket)
      plan.bucket_keys.push_back(feature_key(field, std::to_string(bucket)));
    plan.bucket_keys.push_back(feature_key(field, ""));
  }

  Verdict encode(const ColumnPlan& plan, const Cell& cell, RowFeatures& row) const override {
    if (cell.kind == Cell::Kind::text)
      return encode_padded_number(plan, cell.text, cell.decimal_comma, logs_, row);
    // A float needs its spelling only to be hashed, or to be shown in an error.
    if (cell.is_real() && plan.slots.id < 0 && std::abs(cell.real) <= FLT_MAX) {
      put_real(plan, cell.real, row);
      return Verdict::ok;
    }
    NumberText buffer;
    const std::string_view text = spelled(cell, buffer);
    if (cell.kind == Cell::Kind::list) return row.reject(plan, text, kNoSingleValue);
    return encode_number(plan, text, false, row);
  }

 private:
  const float* logs_ = tabled_logs().data();
};

}  // namespace

const ColumnKind& number_kind() {
  static const NumberKind kind;
  return kind;
}

void fit_numbers(std::vector<float>& values, Index rows, Column& column) {
  std::ranges::sort(values);
  // More rows can afford finer buckets.
  const Index buckets = std::clamp<Index>(std::llround(std::cbrt(rows)), 4, 128), count = std::ssize(values);
  for (Index i = 1; i < buckets; ++i) {
    const float boundary = values[i * count / buckets];
    if (boundary < values.back() && (column.boundaries.empty() || boundary > column.boundaries.back()))
      column.boundaries.push_back(boundary);
  }
  double sum = 0, squares = 0;
  for (const float value : values) sum += signed_log(value);
  const double mean = sum / static_cast<double>(count);
  for (const float value : values) squares += std::pow(signed_log(value) - mean, 2);
  const double deviation = std::sqrt(squares / static_cast<double>(count));
  column.centre = static_cast<float>(mean);
  column.scale = deviation > 1e-12 ? static_cast<float>(1 / deviation) : 1;
}

float signed_log(float value) {
  return static_cast<float>(std::copysign(std::log1p(std::abs(double{value})), value)) + 0.0F;
}

Verdict encode_number(const ColumnPlan& plan, std::string_view cell, bool decimal_comma, RowFeatures& row) {
  if (const std::optional<double> number = parse_number(cell, decimal_comma)) {
    if (NumberText buffer; plan.slots.id >= 0) {
      row.keys[plan.slots.id] = plan.spelling == Spelling::exact
                                    ? key_of(exact_number_id(cell, decimal_comma), plan.seed)
                                    : key_of(plain_id(cell, plan.spelling, decimal_comma, buffer), plan.seed);
    }
    put_real(plan, *number, row);
    return Verdict::ok;
  }
  if (is_missing(cell)) {
    if (plan.slots.id >= 0) row.keys[plan.slots.id] = key_of("", plan.seed);
    put_number(plan, 0, 0, /*is_missing=*/true, row);
    return Verdict::ok;
  }
  if (plan.column->spelling == Spelling::boolean && is_one_of(cell, {"true", "false"}))
    return encode_number(plan, same_name(cell, "true") ? "1" : "0", false, row);
  if (plan.slots.id >= 0 && (plan.column->takes_words || is_code(cell))) {
    row.keys[plan.slots.id] = key_of(cell, plan.seed);
    put_number(plan, 0, 0, /*is_missing=*/true, row);
    return Verdict::ok;
  }
  if (row.labels == Labels::optional)
    return row.reject(plan, cell, "is not a finite number, though the model was trained on numbers there");
  return row.reject(
      plan, cell,
      advice("is not a finite number; if the column holds ids, pass `categorical {}` to a new run",
             plan.column->name));
}

}  // namespace shardgrad::detail
