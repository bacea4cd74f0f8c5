// The columns of libsvm and libffm data.

#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/sparse_fields.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kMostSparseFields = 1000;
constexpr Index kMostEntriesOfARun = 2048;
// Beyond this, a value that multiplies a vector swamps all others.
constexpr double kLargeValue = 10;

// The number that digits without leading zeros spell, or -1.
Index number_of(std::string_view index) {
  if (index.size() > 18 || !all_digits(index) || (index.size() > 1 && index[0] == '0')) return -1;
  Index number = 0;
  std::from_chars(index.begin(), index.end(), number);
  return number;
}

std::string column_name(std::string_view index_or_field) { return "f" + lower(index_or_field); }

// The sampled entries of one libsvm index, or of one libffm field.
struct EntrySurvey {
  Index count = 0;
  std::string index;
  bool has_one_index = true;
  double first_value = 0, largest = 0;
  bool varies = false;  // among values other than 0, which a line may as well leave out

  void add(const SparseEntry& entry) {
    if (count++ == 0) index = entry.index;
    has_one_index = has_one_index && index == entry.index;
    const double value = parse_number(entry.value).value_or(0);
    if (first_value == 0) first_value = value;
    varies = varies || (value != 0 && value != first_value);
    largest = std::max(largest, std::abs(value));
  }
};

class SparseSurvey {
 public:
  SparseSurvey(const RowSample& sample, bool with_fields) {
    Index entries = 0;
    sample.for_each_run([&](std::span<const Row> rows) {
      // Of very long lines, each run gives fewer.
      const Index enough = entries + kMostEntriesOfARun;
      for (const Row& row : rows) {
        const Cells cells = sample.source().cells(row);
        const auto* line = std::get_if<SparseCells>(&cells);
        if (line == nullptr || entries >= enough) continue;
        entries += std::ssize(line->entries);
        std::vector<Index>& indices = lines.emplace_back();
        for (const SparseEntry& entry : line->entries) {
          by_name[column_name(with_fields ? entry.field : entry.index)].add(entry);
          indices.push_back(number_of(entry.index));
        }
        ++lengths[line->entries.size()];
      }
    });
  }

  // Whether at least that share of the lines has so many entries.
  bool mostly_has(std::size_t length, double share) const {
    return lengths.contains(length) &&
           static_cast<double>(lengths.at(length)) >= share * static_cast<double>(lines.size());
  }

  std::unordered_map<std::string, EntrySurvey> by_name;
  std::map<std::size_t, Index> lengths;
  std::vector<std::vector<Index>> lines;
};

// Cuts the indices into the fewest ranges of which no sorted line has two entries in one. None if they are
// not numbers.
std::vector<Index> exclusive_ranges(const std::vector<std::vector<Index>>& lines) {
  std::vector<std::pair<Index, Index>> neighbours;  // the higher first
  for (const std::vector<Index>& line : lines) {
    if (!line.empty() && line.front() < 0) return {};
    for (std::size_t i = 1; i < line.size(); ++i) neighbours.emplace_back(line[i], line[i - 1]);
  }
  std::ranges::sort(neighbours);
  std::vector<Index> starts = {0};
  for (const auto& [higher, lower] : neighbours) {
    if (starts.back() <= lower && lower < higher) starts.push_back(higher);
  }
  return starts;
}

void add_in_order(std::vector<Column> columns, DataSchema& schema) {
  std::ranges::sort(columns, natural_less,
                    [](const Column& column) -> std::string_view { return column.name; });
  schema.columns.insert(schema.columns.end(), columns.begin(), columns.end());
}

void choose_fields(const SparseSurvey& sample, const DataSchema* earlier, DataSchema& schema) {
  schema.sparse_mode = SparseMode::fields;
  std::vector<Column> columns;
  for (const auto& [name, seen] : sample.by_name) {
    std::string index = seen.has_one_index && (seen.varies || seen.largest > 1) ? seen.index : "";
    if (earlier != nullptr && earlier->find(name) >= 0) index = earlier->columns[earlier->find(name)].index;
    columns.push_back({.name = name, .role = index.empty() ? Role::list : Role::numeric, .index = index});
    if (index.empty() && seen.largest > kLargeValue) schema.damps_values = true;
  }
  add_in_order(std::move(columns), schema);
}

// Those of the entries that have no column of their own, beside the last.
Index count_lists(const DataSchema& schema) {
  return schema.hashed_lists + std::ssize(schema.range_starts) + std::ssize(schema.index_groups);
}

// Lines of equal length hold one id for each of some fields, which models such as fm must see apart.
void add_lists(const SparseSurvey& sample, const std::set<Index>& in_columns, DataSchema& schema) {
  constexpr Index kFewestHashed = 16;
  const std::size_t usual =
      std::ranges::max_element(sample.lengths, {}, [](const auto& entry) { return entry.second; })->first;
  const Index numbers = std::ssize(schema.columns) - 1, fields = static_cast<Index>(usual) - numbers;
  if (fields < 1 || usual > kMostSparseFields || !sample.mostly_has(usual, 0.9)) return;
  std::vector<std::vector<Index>> lines = sample.lines;
  for (std::vector<Index>& line : lines) {
    std::erase_if(line, [&](Index index) { return in_columns.contains(index); });
    std::ranges::sort(line);
  }
  std::vector<Index> starts = exclusive_ranges(lines);
  if (!starts.empty() && std::ssize(starts) <= fields + fields / 2) {
    schema.sparse_mode = SparseMode::ranges;
    schema.range_starts = std::move(starts);
  } else if (schema.index_groups = exclusive_groups(lines, fields); !schema.index_groups.empty()) {
    schema.sparse_mode = SparseMode::groups;
  } else {
    schema.sparse_mode = SparseMode::hashed;
    schema.hashed_lists = fields == 1 ? 1 : std::max(kFewestHashed, fields);
  }
  const char* stem = schema.hashed_lists > 1 ? "part" : numbers > 0 ? "field" : "f";
  for (Index i = 0; i < count_lists(schema); ++i)
    schema.columns.push_back({fmt::format("{}{}", stem, i + 1), Role::list});
}

void choose_indices(const SparseSurvey& sample, DataSchema& schema) {
  const bool is_table = sample.by_name.size() <= kMostSparseFields;
  const bool is_dense = is_table && sample.mostly_has(sample.by_name.size(), 0.5);
  std::vector<Column> columns;
  std::set<Index> in_columns;
  for (const auto& [name, seen] : sample.by_name) {
    const bool is_common = 2 * seen.count >= std::ssize(sample.lines);
    const bool is_number =
        is_table ? seen.largest > kLargeValue || (is_common && (seen.varies || seen.largest > 1))
                 : is_common && seen.largest > 1;
    if (is_dense || is_number) {
      columns.push_back({name, Role::numeric});
      in_columns.insert(number_of(seen.index));
    } else if (seen.largest > kLargeValue) {
      schema.damps_values = true;
    }
  }
  in_columns.erase(-1);
  if (columns.size() > kMostSparseFields) {
    schema.damps_values = true;
    return;
  }
  if (!columns.empty() && columns.size() == sample.by_name.size()) schema.sparse_mode = SparseMode::columns;
  add_in_order(std::move(columns), schema);
  if (schema.sparse_mode != SparseMode::columns && !sample.lines.empty())
    add_lists(sample, in_columns, schema);
}

void keep_columns(const DataSchema& earlier, DataSchema& schema) {
  schema.sparse_mode = earlier.sparse_mode;
  schema.range_starts = earlier.range_starts;
  schema.hashed_lists = earlier.hashed_lists;
  schema.index_groups = earlier.index_groups;
  schema.columns.resize(1);
  for (std::size_t c = 1; c + 1 < earlier.columns.size(); ++c)
    schema.columns.push_back({earlier.columns[c].name, Role::list});
  const SparseBinding binding(earlier);
  for (const int c : binding.number_columns()) schema.columns[c].role = Role::numeric;
}

}  // namespace

void choose_sparse_columns(const RowSample& rows, const DataSchema* earlier, DataSchema& schema) {
  if (earlier != nullptr && earlier->format != schema.format) earlier = nullptr;
  const SparseSurvey sample(rows, schema.format == FileFormat::libffm);
  schema.columns.push_back({"label"});
  schema.sorts_entries = true;
  if (schema.format == FileFormat::libsvm) {
    choose_indices(sample, schema);
    const bool both_dense = earlier != nullptr && earlier->sparse_mode == SparseMode::columns &&
                            schema.sparse_mode == SparseMode::columns;
    if (earlier != nullptr && !both_dense) keep_columns(*earlier, schema);
  } else if (sample.by_name.size() <= kMostSparseFields) {
    choose_fields(sample, earlier, schema);
  } else {
    fail<InputError>("{} has more than the limit of {} fields; entries must be field:index:value",
                     rows.source().parts().front().name, kMostSparseFields);
  }
  if (earlier != nullptr) schema.damps_values = earlier->damps_values;
  schema.columns.push_back(
      {std::string(schema.sparse_mode == SparseMode::bag ? kAllEntries : kOtherEntries), Role::list});
}

SparseBinding::SparseBinding(const DataSchema& schema)
    : schema_(&schema),
      first_list_(1),
      other_(static_cast<int>(schema.columns.size()) - 1),
      numbered_(kMostSparseFields, -1) {
  if (!is_sparse(schema.format) || schema.sparse_mode == SparseMode::positions) return;
  first_list_ = other_ - static_cast<int>(count_lists(schema));
  for (int c = first_list_; const std::vector<Index>& group : schema.index_groups) {
    for (const Index index : group) by_index_.emplace(index, c);
    ++c;
  }
  for (int c = 1; c < first_list_; ++c) {
    const Column& column = schema.columns[c];
    by_name_.emplace(column.name, c);
    if (const Index number = number_of(column.name.substr(1)); number >= 0 && number < std::ssize(numbered_))
      numbered_[number] = c;
    if (schema.format == FileFormat::libsvm || !column.index.empty()) number_columns_.push_back(c);
  }
}

int SparseBinding::named(std::string_view name) const {
  if (by_name_.empty()) return -1;
  if (const Index number = number_of(name); number >= 0 && number < std::ssize(numbered_))
    return numbered_[number];
  const auto found = by_name_.find(column_name(name));
  return found == by_name_.end() ? -1 : found->second;
}

int SparseBinding::column_of(const SparseEntry& entry, std::size_t position) const {
  const SparseMode mode = schema_->sparse_mode;
  if (mode == SparseMode::positions) return static_cast<int>(std::min<std::size_t>(position + 1, other_));
  if (const int c = named(mode == SparseMode::fields ? entry.field : entry.index); c >= 0) {
    const std::string& only_index = schema_->columns[c].index;
    return only_index.empty() || only_index == entry.index ? c : other_;
  }
  if (mode == SparseMode::hashed)
    return first_list_ + static_cast<int>(hash_text(entry.index) % schema_->hashed_lists);
  if (mode == SparseMode::groups) {
    const auto found = by_index_.find(number_of(entry.index));
    return found == by_index_.end() ? other_ : found->second;
  }
  const Index number = mode == SparseMode::ranges ? number_of(entry.index) : -1;
  if (number < 0) return other_;
  const std::vector<Index>& starts = schema_->range_starts;
  return first_list_ + static_cast<int>(std::ranges::upper_bound(starts, number) - starts.begin()) - 1;
}

std::span<const int> SparseBinding::columns_of(std::span<const SparseEntry> line) const {
  thread_local std::vector<int> columns;
  columns.clear();
  for (std::size_t i = 0; i < line.size(); ++i) columns.push_back(column_of(line[i], i));
  if (schema_->sparse_mode != SparseMode::groups) return columns;
  // Rare indices fill the empty fields. They do so in their own order, since that of a line must not matter.
  std::vector<std::pair<std::string_view, std::size_t>> rare;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (columns[i] == other_) rare.emplace_back(line[i].index, i);
  }
  std::ranges::sort(rare);
  auto next = rare.begin();
  for (int c = first_list_; c < other_ && next != rare.end(); ++c) {
    if (std::ranges::count(columns, c) == 0) columns[next++->second] = c;
  }
  return columns;
}

}  // namespace shardgrad::detail
