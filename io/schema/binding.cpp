#include "shardgrad/io/schema/binding.h"

#include <unordered_map>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

void require_readable(const Part& part, std::size_t cell, std::string_view setting_name) {
  if (const auto found = part.unreadable.find(cell); found != part.unreadable.end())
    fail<InputError>("{}: column {} holds {}, which cannot be read; convert it, or leave it out (see {})",
                     part.name, quote(part.names[cell]), found->second, setting(setting_name));
}

std::vector<int> by_position(const DataSchema& schema, const Part& part, Labels labels) {
  const bool targets_optional = labels == Labels::optional;
  const Index columns = std::ssize(schema.columns);
  const int label = schema.targets.empty() ? -1 : schema.find(schema.targets.front().column);
  const bool ends_in_separator =
      part.format == FileFormat::criteo && part.width == kCriteoColumns + 1 && columns == kCriteoColumns;
  const bool without_label = targets_optional && part.width == columns - 1;
  const bool without_targets = targets_optional && part.width == columns - std::ssize(schema.targets);
  if (part.width != columns && !ends_in_separator && !without_label && !without_targets) {
    fail<InputError>("{} has no header and {} columns, but the training data has {}", part.name, part.width,
                     columns);
  }
  std::vector<int> cells;
  for (int c = 0; c < columns; ++c) {
    if (!(without_label && c == label) && !(without_targets && schema.columns[c].role == Role::target))
      cells.push_back(c);
  }
  if (ends_in_separator) cells.push_back(-1);
  return cells;
}

}  // namespace

std::vector<int> bind_cells(const DataSchema& schema, const Part& part, Labels labels) {
  const bool targets_optional = labels == Labels::optional;
  if (is_sparse(part.format) != is_sparse(schema.format) ||
      (is_sparse(schema.format) && part.format != schema.format)) {
    fail<InputError>("{} is {}, but the training data is {}", part.name, to_string(part.format),
                     to_string(schema.format));
  }
  if (is_sparse(schema.format)) return {};
  if (part.names.empty()) return by_position(schema, part, labels);

  std::unordered_map<std::string, std::size_t> cell_of;
  for (std::size_t i = 0; i < part.names.size(); ++i) cell_of.emplace(lower(part.names[i]), i);
  // A model may know a frame's ('user', '') by that text, where the frame now gives user.
  for (std::size_t i = 0; i < part.names.size(); ++i)
    cell_of.emplace(fmt::format("('{}', '')", lower(part.names[i])), i);
  std::vector<int> cells(part.names.size(), -1);
  for (int c = 0; c < std::ssize(schema.columns); ++c) {
    const Column& column = schema.columns[c];
    if (const auto cell = cell_of.find(lower(column.name)); cell != cell_of.end() && !column.name.empty()) {
      if (column.role != Role::ignored) require_readable(part, cell->second, "ignore");
      cells[cell->second] = c;
    } else if (column.role != Role::ignored &&
               !(targets_optional && (column.role == Role::target || column.role == Role::weight))) {
      const bool knows_none = std::ranges::none_of(
          schema.columns, [&](const Column& each) { return cell_of.contains(lower(each.name)); });
      fail<InputError>("{} has no column {}, which the training data has.{}{}", part.name, quote(column.name),
                       suggestion(column.name, part.names),
                       knows_none ? advice(" If its first line is data, pass `header no`") : "");
    }
  }
  return cells;
}

std::vector<std::string> cell_names(const DataSchema& schema, const Part& part,
                                    const std::vector<int>& binding) {
  std::vector<std::string> names = part.names;
  for (std::size_t cell = names.size(); cell < binding.size(); ++cell)
    names.push_back(binding[cell] < 0 ? "" : schema.columns[binding[cell]].name);
  return names;
}

int require_cell(const std::vector<std::string>& names, const std::string& name, std::string_view given_by,
                 const Part& part) {
  const auto found =
      std::ranges::find_if(names, [&](const std::string& each) { return same_name(each, name); });
  if (found == names.end())
    fail<InputError>("{}: {} has no column {}.{}", setting(given_by), part.name, quote(name),
                     suggestion(name, names));
  require_readable(part, found - names.begin(), given_by);
  return static_cast<int>(found - names.begin());
}

ColumnReader::ColumnReader(const Source& source, const DataSchema& schema, Labels labels)
    : source_(&source), schema_(&schema), sparse_(schema) {
  for (const Part& part : source.parts()) bindings_.push_back(bind_cells(schema, part, labels));
}

void ColumnReader::read(std::span<const Row> rows, const Visitor& visit) const {
  for (const Row& row : rows) {
    const Cells cells = source_->cells(row);
    if (std::holds_alternative<Malformed>(cells)) continue;
    if (const auto* sparse = std::get_if<SparseCells>(&cells)) read_sparse(*sparse, visit);
    const std::vector<int>& columns = bindings_[row.part];  // none in a sparse part
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i] >= 0) visit(columns[i], cell_at(cells, i));
    }
  }
}

void for_each_sampled(const RowSample& sample, const DataSchema& schema, Labels labels,
                      const ColumnReader::Visitor& visit, Index most_rows) {
  constexpr Index kMostSampledCells = Index{1} << 23;
  const ColumnReader reader(sample.source(), schema, labels);
  sample.for_each_run([&](std::span<const Row> rows) { reader.read(rows, visit); },
                      std::min(most_rows, kMostSampledCells / std::ssize(schema.columns)));
}

void ColumnReader::read_sparse(const SparseCells& line, const Visitor& visit) const {
  std::vector<std::vector<Cell>> by_column(schema_->columns.size());
  const std::span<const int> columns = sparse_.columns_of(line.entries);
  for (std::size_t i = 0; i < line.entries.size(); ++i) {
    const SparseEntry& entry = line.entries[i];
    const int c = columns[i];
    by_column[c].push_back(Cell::of(schema_->columns[c].role == Role::list ? entry.index : entry.value));
  }
  visit(0, Cell::of(line.label));
  for (const int c : sparse_.number_columns())
    visit(c, by_column[c].empty() ? Cell::of("0") : by_column[c].back());
  for (int c = 1; c < std::ssize(by_column); ++c) {
    if (schema_->columns[c].role == Role::list)
      visit(c,
            {.kind = Cell::Kind::list, .first_item = by_column[c].data(), .item_count = by_column[c].size()});
  }
}

}  // namespace shardgrad::detail
