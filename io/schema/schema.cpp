#include "shardgrad/io/schema/schema.h"

#include <array>
#include <numeric>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/feature_key.h"
#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kMostNamesShown = 50;

std::string listed(const std::vector<std::string>& names) {
  if (names.size() <= kMostNamesShown) return printable(joined(names, ", "));
  return fmt::format("{} and {} more", listed({names.begin(), names.begin() + kMostNamesShown}),
                     names.size() - kMostNamesShown);
}

std::string with_details(const Column& column) {
  const ColumnKind* kind = kind_of(column.role);
  const std::vector<std::string> details =
      kind == nullptr ? std::vector<std::string>() : kind->details(column);
  const std::string name = column.name.empty() ? "(unnamed)" : column.name;
  return details.empty() ? name : fmt::format("{} ({})", name, joined(details, "; "));
}

}  // namespace

bool Column::is_feature() const { return kind_of(role) != nullptr; }

bool TargetSpec::means_the_same_as(const TargetSpec& other) const {
  return same_name(column, other.column) && task == other.task && threshold == other.threshold &&
         classes == other.classes && std::ranges::is_permutation(positive, other.positive, same_name);
}

bool class_less(std::string_view a, std::string_view b) {
  const double first = parse_number(a).value_or(HUGE_VAL), second = parse_number(b).value_or(HUGE_VAL);
  return first != second ? first < second : natural_less(a, b);
}

// Neither a missing label nor a header that stands again amid the rows is a class.
std::optional<std::string_view> TargetSpec::class_in(std::string_view cell, bool decimal_comma) const {
  const bool missing = is_missing(cell) && cell != "-" && !same_name(cell, "none");
  if (missing || same_name(cell, column)) return std::nullopt;
  return whole_number(cell, decimal_comma).value_or(cell);
}

std::optional<float> TargetSpec::parse(std::string_view cell, bool decimal_comma) const {
  if (task == Task::multiclass) {
    const std::optional<std::string_view> name = class_in(cell, decimal_comma);
    if (!name) return std::nullopt;
    const auto found = std::ranges::lower_bound(classes, *name, class_less);
    const bool is_known = classes.empty() || (found != classes.end() && same_name(*found, *name));
    return is_known ? std::optional(static_cast<float>(found - classes.begin())) : std::nullopt;
  }
  if (reads_grades()) {
    const double number = parse_number(cell, decimal_comma).value_or(-1);
    return number >= 0 ? static_cast<float>(number) : parse_boolean(cell, decimal_comma);
  }
  if (task == Task::regression || threshold) {
    const std::optional<double> number = parse_number(cell, decimal_comma);
    if (!number) return std::nullopt;
    return static_cast<float>(threshold ? static_cast<double>(*number >= *threshold) : *number);
  }
  if (positive.empty()) return parse_boolean(cell, decimal_comma);
  const std::string_view token = whole_number(cell, decimal_comma).value_or(cell);
  if (std::ranges::any_of(positive, [&](const std::string& value) {
        return same_name(whole_number(value, false).value_or(value), token);
      }))
    return 1.0F;
  return class_in(cell, decimal_comma) ? std::optional(0.0F) : std::nullopt;
}

int DataSchema::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(columns, [&](const Column& column) { return same_name(column.name, name); });
  return found == columns.end() || name.empty() ? -1 : static_cast<int>(found - columns.begin());
}

int DataSchema::row_time() const {
  const auto found = std::ranges::find_if(
      columns, [](const Column& column) { return column.time && column.time->is_of_row; });
  return found == columns.end() ? -1 : static_cast<int>(found - columns.begin());
}

std::unordered_map<std::string, int> DataSchema::by_name() const {
  std::unordered_map<std::string, int> numbers;
  for (int c = 0; c < std::ssize(columns); ++c) numbers.emplace(lower(columns[c].name), c);
  numbers.erase("");
  return numbers;
}

int DataSchema::require(std::string_view name, std::string_view context) const {
  if (const int column = find(name); column >= 0) return column;
  const std::vector<std::string> names = hints().names;
  fail<InputError>("{}: there is no column {}.{} The columns are: {}{}", context, quote(name),
                   suggestion(name, names), listed(names),
                   has_header || format != FileFormat::csv
                       ? ""
                       : advice(" (no header was found; pass `header yes` if the first line is one)"));
}

std::string DataSchema::key_field(const Column& column) const {
  if (!column.shares.empty()) return lower(column.shares);
  const bool is_shared =
      format == FileFormat::libsvm && sparse_mode != SparseMode::columns && column.role == Role::list;
  return lower(is_shared ? kAllEntries : column.name);
}

Index DataSchema::key_of(const Column& column, std::string_view token) const {
  NumberText buffer;
  return feature_key(key_field(column), column.role == Role::list && column.shares.empty()
                                            ? token
                                            : plain_id(token, column.id_spelling(), false, buffer));
}

ReadHints DataSchema::hints(Labels labels) const {
  ReadHints hints{.earlier = layout,
                  .earlier_had_header = has_header,
                  .width = std::ranges::count(columns, "", &Column::joined_by),
                  .needs_labels = labels == Labels::required,
                  .has_binary_label = targets.empty() || targets[0].reads_booleans()};
  if (labels == Labels::optional && !targets.empty()) hints.label_cell = find(targets[0].column);
  if (is_sparse(format)) hints.layout.format = format;
  hints.needed.emplace();
  for (const Column& column : columns) {
    if (!column.name.empty()) hints.names.push_back(column.name);
    if (column.role != Role::ignored) hints.needed->push_back(column.name);
    if (!column.joined_by.empty()) hints.needed->push_back(column.joined_by);
    if (!column.name.empty() && column.joined_by.empty()) hints.wanted.push_back(column.name);
  }
  if (!targets.empty() && !targets[0].group.empty()) hints.want({targets[0].group});
  return hints;
}

Inputs::Inputs(const DataSchema& schema) : slots(schema.columns.size()) {
  std::vector<std::size_t> order(schema.columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, natural_less,
                    [&](std::size_t c) -> std::string_view { return schema.columns[c].name; });
  for (const std::size_t c : order) {
    if (const ColumnKind* kind = kind_of(schema.columns[c].role))
      slots[c] = kind->add_inputs(schema.columns[c], schema, *this);
  }
}

std::string describe(const TargetSpec& target) {
  const std::string column =
      printable(target.column) + (target.group.empty() ? "" : ", ranked within " + printable(target.group));
  if (target.task == Task::multiclass)
    return fmt::format("{} ({} classes: {})", column, target.width(), listed(target.classes));
  if (target.task == Task::regression) return column + " (a number)";
  if (target.threshold) return fmt::format("{} (positive from {})", column, *target.threshold);
  if (target.positive.empty()) return column;
  std::vector<std::string> values;
  std::ranges::transform(target.positive, std::back_inserter(values), quote);
  return fmt::format("{} (positive: {}{}{})", column, listed(values),
                     target.negative.empty() ? "" : "; negative: ", target.negative);
}

std::string describe(const DataSchema& schema) {
  constexpr std::array kSparseModes = {", as one weighted bag",
                                       ", with a field for each position",
                                       ", with a column for each index",
                                       "",
                                       ", with a field for each range of indices",
                                       ", with fields by a hash of the index",
                                       ", with a field for each group of indices that never meet"};
  std::string text =
      fmt::format("  {:<18}{}{}\n", "format", to_string(schema.format),
                  is_sparse(schema.format) ? kSparseModes.at(static_cast<std::size_t>(schema.sparse_mode))
                  : schema.has_header      ? ", with a header"
                                           : ", without a header");
  if (schema.layout.label_weights == YesNo::yes) text += fmt::format("  {:<18}after each label\n", "weight");
  for (const TargetSpec& target : schema.targets)
    text +=
        fmt::format("  {:<18}{}\n", &target == schema.targets.data() ? "label" : "target", describe(target));
  const auto add_line = [&](Role role, std::string_view title, bool has_words = false) {
    std::vector<std::string> names;
    for (const Column& column : schema.columns) {
      if (column.role == role && column.has_words() == has_words) names.push_back(with_details(column));
    }
    if (!names.empty()) text += fmt::format("  {:<18}{}\n", title, listed(names));
  };
  add_line(Role::weight, "weight");
  for (const RoleTraits& traits : kRoles) add_line(traits.role, traits.title);
  add_line(Role::list, "text", true);
  add_line(Role::ignored, "ignored");
  return text;
}

}  // namespace shardgrad::detail
