#include "shardgrad/io/schema/schema.h"

#include <array>
#include <numeric>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/feature_key.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kMostNamesShown = 50;

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMostNamesShown); ++i)
    text += (i == 0 ? "" : ", ") + printable(names[i]);
  return names.size() > kMostNamesShown ? fmt::format("{} and {} more", text, names.size() - kMostNamesShown)
                                        : text;
}

std::string with_details(const Column& column) {
  std::vector<std::string> details;
  if (column.role == Role::vector) details.push_back(fmt::format("{} numbers", column.width));
  if (!column.shares.empty()) details.push_back("ids of " + column.shares);
  if (!column.lines_up_with.empty()) details.push_back("lined up with " + column.lines_up_with);
  if (column.keep_last > 0) details.push_back(fmt::format("last {}", column.keep_last));
  const std::string name = column.name.empty() ? "(unnamed)" : column.name;
  return details.empty() ? name : fmt::format("{} ({})", name, joined(details, "; "));
}

}  // namespace

bool TargetSpec::means_the_same_as(const TargetSpec& other) const {
  return same_name(column, other.column) && task == other.task && threshold == other.threshold &&
         std::ranges::is_permutation(positive, other.positive, same_name);
}

std::optional<float> TargetSpec::parse(std::string_view cell, bool decimal_comma) const {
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
  // Neither a missing label nor a header that stands again amid the rows is a negative example.
  const bool missing = is_missing(cell) && cell != "-" && !same_name(cell, "none");
  return missing || same_name(cell, column) ? std::nullopt : std::optional(0.0F);
}

int DataSchema::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(columns, [&](const Column& column) { return same_name(column.name, name); });
  return found == columns.end() || name.empty() ? -1 : static_cast<int>(found - columns.begin());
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
  NumberText room;
  return feature_key(key_field(column), column.role == Role::list && column.shares.empty()
                                            ? token
                                            : plain_id(token, column.id_spelling(), false, room));
}

ReadHints DataSchema::hints(Labels labels) const {
  ReadHints hints{
      .earlier = layout,
      .earlier_had_header = has_header,
      .width = std::ssize(columns),
      .needs_labels = labels == Labels::required,
      .has_binary_label = targets.empty() || (targets[0].task == Task::binary && !targets[0].threshold &&
                                              targets[0].positive.empty())};
  if (labels == Labels::optional && !targets.empty()) hints.label_cell = find(targets[0].column);
  if (is_sparse(format)) hints.layout.format = format;
  hints.needed.emplace();
  for (const Column& column : columns) {
    if (!column.name.empty()) hints.names.push_back(column.name);
    if (column.role != Role::ignored) hints.needed->push_back(column.name);
  }
  hints.wanted = hints.names;
  return hints;
}

Inputs::Inputs(const DataSchema& schema) : slots(schema.columns.size()) {
  std::vector<std::size_t> order(schema.columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, natural_less,
                    [&](std::size_t c) -> std::string_view { return schema.columns[c].name; });
  const auto append = [](std::vector<std::string>& names, std::string name) {
    names.push_back(std::move(name));
    return static_cast<int>(names.size()) - 1;
  };
  for (const std::size_t c : order) {
    const Column& column = schema.columns[c];
    const std::string name = lower(column.name);
    if (column.role == Role::categorical || column.role == Role::whole) slots[c].id = append(fields, name);
    if (column.role == Role::list) slots[c].list = append(lists, name);
    if (column.role == Role::vector) {
      slots[c].dense = static_cast<int>(dense.size());
      slots[c].dense_count = static_cast<int>(column.width);
      for (Index i = 0; i < column.width; ++i) dense.push_back(fmt::format("{}#{}", name, i));
    }
    if (!column.is_numeric()) continue;
    slots[c].dense_count = schema.encoding != NumericEncoding::buckets ? 1 : 0;
    if (schema.encoding != NumericEncoding::buckets) slots[c].dense = append(dense, name);
    if (schema.encoding != NumericEncoding::log) slots[c].bucket = append(fields, name + "#bucket");
  }
}

std::string describe(const TargetSpec& target) {
  const std::string column = printable(target.column);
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
                                       ", with fields by a hash of the index"};
  std::string text =
      fmt::format("  {:<18}{}{}\n", "format", to_string(schema.format),
                  is_sparse(schema.format) ? kSparseModes.at(static_cast<std::size_t>(schema.sparse_mode))
                  : schema.has_header      ? ", with a header"
                                           : ", without a header");
  if (schema.layout.label_weights == YesNo::yes) text += fmt::format("  {:<18}after each label\n", "weight");
  for (const TargetSpec& target : schema.targets)
    text +=
        fmt::format("  {:<18}{}\n", &target == schema.targets.data() ? "label" : "target", describe(target));
  constexpr std::array<std::pair<Role, std::string_view>, 7> kTitles = {{{Role::weight, "weight"},
                                                                         {Role::numeric, "numeric"},
                                                                         {Role::whole, "numeric and id"},
                                                                         {Role::categorical, "categorical"},
                                                                         {Role::list, "list"},
                                                                         {Role::vector, "vector"},
                                                                         {Role::ignored, "ignored"}}};
  for (const auto& [role, title] : kTitles) {
    std::vector<std::string> names;
    for (const Column& column : schema.columns) {
      if (column.role == role) names.push_back(with_details(column));
    }
    if (!names.empty()) text += fmt::format("  {:<18}{}\n", title, listed(names));
  }
  return text;
}

}  // namespace shardgrad::detail
