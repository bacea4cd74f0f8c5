#include "shardgrad/io/data/binding.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::detail {
namespace {

constexpr int kSmallIndices = 1000;

// The number that up to three digits without leading zeros spell, or -1.
int small_index(std::string_view text) {
  if (text.size() > 3 || !all_digits(text) || (text.size() > 1 && text[0] == '0')) return -1;
  int number = 0;
  for (const char digit : text) number = 10 * number + (digit - '0');
  return number;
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
  std::vector<int> cells(part.names.size(), -1);
  for (int c = 0; c < std::ssize(schema.columns); ++c) {
    const Column& column = schema.columns[c];
    if (const auto cell = cell_of.find(lower(column.name)); cell != cell_of.end() && !column.name.empty()) {
      cells[cell->second] = c;
    } else if (column.role != Role::ignored &&
               !(targets_optional && (column.role == Role::target || column.role == Role::weight))) {
      fail<InputError>("{} has no column {}, which the training data has.{}", part.name, quote(column.name),
                       suggestion(column.name, part.names));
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
  return static_cast<int>(found - names.begin());
}

SparseBinding::SparseBinding(const DataSchema& schema)
    : mode_(schema.sparse_mode),
      other_(static_cast<int>(schema.columns.size()) - 1),
      numbered_(kSmallIndices, other_) {
  for (int c = 1; is_sparse(schema.format) && c < other_; ++c) {
    const std::string& name = schema.columns[c].name;
    columns_.emplace(name, c);
    if (const int number = small_index(std::string_view(name).substr(1)); number >= 0) numbered_[number] = c;
  }
}

int SparseBinding::column_of(const SparseEntry& entry, std::size_t position) const {
  if (mode_ == SparseMode::bag) return other_;
  if (mode_ == SparseMode::positions) return static_cast<int>(std::min<std::size_t>(position + 1, other_));
  if (const int number = small_index(mode_ == SparseMode::fields ? entry.field : entry.index); number >= 0)
    return numbered_[number];
  const auto found = columns_.find(name_of(mode_, entry, position));
  return found == columns_.end() ? other_ : found->second;
}

std::string SparseBinding::name_of(SparseMode mode, const SparseEntry& entry, std::size_t position) {
  if (mode == SparseMode::positions) return "f" + std::to_string(position + 1);
  return "f" + lower(mode == SparseMode::fields ? entry.field : entry.index);
}

ColumnReader::ColumnReader(const Source& source, const DataSchema& schema, Labels labels)
    : source_(&source), sparse_(schema) {
  for (const Part& part : source.parts()) bindings_.push_back(bind_cells(schema, part, labels));
}

void ColumnReader::read(const Row& row, const Visitor& visit) const {
  const Cells cells = source_->cells(row);
  const std::vector<int>& columns = bindings_[row.part];
  const auto visit_bound = [&](const auto& by_position) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i] >= 0) visit(columns[i], by_position[i]);
    }
  };
  if (const auto* text = std::get_if<TextCells>(&cells)) visit_bound(*text);
  if (const auto* typed = std::get_if<TypedCells>(&cells)) visit_bound(*typed);
  if (const auto* sparse = std::get_if<SparseCells>(&cells)) {
    visit(0, {.kind = Cell::Kind::text, .text = sparse->label});
    for (std::size_t i = 0; i < sparse->entries.size(); ++i)
      visit(sparse_.column_of(sparse->entries[i], i),
            {.kind = Cell::Kind::text, .text = sparse->entries[i].value});
  }
}

}  // namespace shardgrad::detail
