// Working out a schema from the user's flags and a sample of the records.

#include <array>
#include <functional>
#include <set>

#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/data/binding.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/data/column_survey.h"

namespace shardgrad::detail {
namespace {

constexpr std::array<std::string_view, 5> kLabelNames = {"label", "click", "clicked", "target", "y"};
constexpr Index kRunRecords = 16;
constexpr Index kMostRuns = 1024;
constexpr Index kMostSampledCells = Index{1} << 23;
constexpr std::size_t kMostSparseFields = 1000;

using RecordVisitor = std::function<void(const Record&)>;

// Evenly spaced runs of records; all of a small file.
void for_each_sampled(const Dataset& data, Index columns, const RecordVisitor& visit) {
  const Index runs = (data.size() + kRunRecords - 1) / kRunRecords;
  const Index taken = std::min({runs, kMostRuns, kMostSampledCells / (kRunRecords * columns) + 1});
  RecordBuffer buffer;
  for (Index i = 0; i < taken; ++i) {
    const Index first = i * runs / taken * kRunRecords;
    const RecordRange range{first, std::min(first + kRunRecords, data.size())};
    data.read({&range, 1}, buffer);
    std::ranges::for_each(buffer.records, visit);
  }
}

void name_sparse_columns(const Dataset& data, DataSchema& schema) {
  const bool with_fields = schema.format == Format::libffm;
  std::set<std::string, decltype(&natural_less)> names(natural_less);
  std::set<std::size_t> counts;
  SparseRecord line;
  for_each_sampled(data, 1, [&](const Record& record) {
    if (line.split(record.view(), with_fields)) return;
    counts.insert(line.entries.size());
    for (const SparseEntry& entry : line.entries) {
      if (names.size() <= kMostSparseFields)
        names.insert(
            SparseBinding::name_of(with_fields ? SparseMode::fields : SparseMode::columns, entry, 0));
    }
  });
  const std::size_t count = counts.size() == 1 ? *counts.begin() : 0;
  schema.sparse_mode = with_fields                               ? SparseMode::fields
                       : count == 0 || count > kMostSparseFields ? SparseMode::bag
                       : count == names.size()                   ? SparseMode::columns
                                                                 : SparseMode::positions;
  if (with_fields && names.size() > kMostSparseFields) {
    fail<InputError>("{} has more than the limit of {} fields; entries must be field:index:value",
                     data.files().front().path, kMostSparseFields);
  }
  if (schema.sparse_mode == SparseMode::bag || schema.sparse_mode == SparseMode::positions) names.clear();
  for (std::size_t i = 0; schema.sparse_mode == SparseMode::positions && i < count; ++i)
    names.insert(SparseBinding::name_of(SparseMode::positions, {}, i));

  schema.columns.push_back({"label"});
  for (const std::string& name : names)
    schema.columns.push_back({name, schema.sparse_mode == SparseMode::columns ? Role::numeric : Role::list});
  schema.columns.push_back(
      {std::string(schema.sparse_mode == SparseMode::bag ? kAllEntries : kOtherEntries), Role::list});
}

void name_delimited_columns(const SourceFile& source, DataSchema& schema) {
  const Layout& layout = source.layout;
  if (layout.width < 2) {
    fail<InputError>(
        "{} fits no format: no comma, tab, semicolon or bar cuts its lines into equally many cells, and they "
        "are not libsvm or libffm",
        source.path);
  }
  // A separator may end Criteo's rows.
  const Index width =
      schema.format == Format::criteo && layout.width == kCriteoColumns + 1 ? kCriteoColumns : layout.width;
  if (schema.format == Format::criteo && width != kCriteoColumns) {
    fail<InputError>("{} has {} columns, but Criteo's format has {}", source.path, layout.width,
                     kCriteoColumns);
  }
  for (Index c = 0; c < width; ++c) {
    if (schema.format != Format::criteo) {
      schema.columns.push_back({schema.has_header ? layout.names[c] : fmt::format("c{}", c + 1)});
    } else if (c <= kCriteoNumeric) {
      schema.columns.push_back({c == 0 ? "label" : fmt::format("I{}", c), Role::numeric});
    } else {
      schema.columns.push_back({fmt::format("C{}", c - kCriteoNumeric), Role::categorical});
    }
  }
}

std::string default_label(const DataSchema& schema) {
  std::vector<std::string_view> found;
  std::ranges::copy_if(kLabelNames, std::back_inserter(found),
                       [&](std::string_view name) { return schema.find(name) >= 0; });
  // Beside a clearer name, y is more likely a coordinate.
  if (found.size() > 1 && found.back() == "y") found.pop_back();
  if (found.size() > 1)
    fail<InputError>("both '{}' and '{}' could be the label; choose one with --label", found[0], found[1]);
  if (found.empty()) schema.require("label", "name the label column with --label");
  return std::string(found.front());
}

// Returns which columns are left to infer.
std::vector<bool> apply_options(const ColumnOptions& options, DataSchema& schema) {
  std::vector<std::string_view> given_by(schema.columns.size());
  const auto assign = [&](const std::string& name, Role role, std::string_view flag) -> Column& {
    const int c = schema.require(name, flag);
    if (!given_by[c].empty() && given_by[c] != flag)
      fail<InputError>("column {} is named by both {} and {}", quote(name), given_by[c], flag);
    if (is_sparse(schema.format) && role != Role::ignored && c != 0 && schema.columns[c].role == Role::list) {
      fail<InputError>("{}: {} is a field of {} entries, which can only be used as it is or ignored", flag,
                       quote(name), to_string(schema.format));
    }
    given_by[c] = flag;
    schema.columns[c].role = role;
    return schema.columns[c];
  };
  schema.targets = options.targets;
  // A model that names its own targets needs no other label.
  const auto exists = [&](std::string_view name) { return schema.find(name) >= 0; };
  if (schema.targets.size() > 1 && schema.targets[0].column.empty() &&
      std::ranges::none_of(kLabelNames, exists)) {
    schema.targets.erase(schema.targets.begin());
  }
  for (TargetSpec& target : schema.targets) {
    target.column =
        assign(target.column.empty() ? default_label(schema) : target.column, Role::target, "--label").name;
  }
  if (!options.weight.empty()) assign(options.weight, Role::weight, "--weight");
  for (const std::string& name : options.numeric) assign(name, Role::numeric, "--numeric");
  for (const std::string& name : options.categorical) assign(name, Role::categorical, "--categorical");
  for (const auto& [name, separator] : options.lists)
    assign(name, Role::list, "--multi").list_separator = separator;
  for (const std::string& name : options.ignore) assign(name, Role::ignored, "--ignore");

  std::vector<bool> open(schema.columns.size());
  for (std::size_t c = 0; c < open.size(); ++c) {
    const Column& column = schema.columns[c];
    // pandas writes its row numbers without a name, and calls them "Unnamed: 0" once it has read them back.
    const bool unnamed = column.name.empty() || lower(column.name).starts_with("unnamed: ");
    open[c] = given_by[c].empty() && !unnamed &&
              (schema.format == Format::csv || (is_sparse(schema.format) && column.role == Role::numeric));
  }
  return open;
}

// Splits records into (column, cell) pairs. Those that do not split are left for training to report.
class CellReader {
 public:
  using Visitor = std::function<void(int column, std::string_view cell, bool decimal_comma)>;

  CellReader(const Dataset& data, const DataSchema& schema, bool targets_optional = false)
      : data_(&data), schema_(&schema), sparse_(schema) {
    for (const SourceFile& source : data.files())
      bindings_.push_back(bind_cells(schema, source.layout, source.path, targets_optional));
  }

  void read(const Record& record, const Visitor& visit) {
    if (is_sparse(schema_->format)) {
      if (line_.split(record.view(), schema_->format == Format::libffm)) return;
      visit(0, line_.label, false);
      for (std::size_t i = 0; i < line_.entries.size(); ++i)
        visit(sparse_.column_of(line_.entries[i], i), line_.entries[i].value, false);
      return;
    }
    const Dialect& dialect = data_->files()[record.file].layout.dialect;
    const std::vector<int>& columns = bindings_[record.file];
    if (splitter_.split(record.view(), dialect.separator) != nullptr ||
        splitter_.cells().size() != columns.size())
      return;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i] >= 0) visit(columns[i], splitter_.cells()[i], dialect.decimal_comma());
    }
  }

 private:
  const Dataset* data_;
  const DataSchema* schema_;
  std::vector<std::vector<int>> bindings_;
  SparseBinding sparse_;
  CellSplitter splitter_;
  SparseRecord line_;
};

// A rare class can miss the sample, so all rows are searched. Returns what is wrong, or nothing.
std::string find_both_classes(const Dataset& data, const DataSchema& schema, CellReader& reader,
                              const TargetSpec& target, TargetSurvey& survey) {
  constexpr Index kStep = 4096;
  const int column = schema.find(target.column);
  RecordBuffer buffer;
  for (Index first = 0; first < data.size() && (first == 0 || survey.only_class()); first += kStep) {
    const RecordRange range{first, std::min(first + kStep, data.size())};
    data.read({&range, 1}, buffer);
    for (const Record& record : buffer.records) {
      reader.read(record, [&](int c, std::string_view cell, bool decimal_comma) {
        if (c == column) survey.add(target, cell, decimal_comma);
      });
    }
  }
  const std::optional<float> only = survey.only_class();
  if (!only) return "";
  return fmt::format(
      "{} holds one class only: every row is {}, with {} in the label column {}; check --label, "
      "--positive and --label-threshold",
      data.files().size() == 1 ? data.files()[0].path : "the data", *only > 0 ? "positive" : "negative",
      survey.values_seen(), quote(target.column));
}

void settle_columns(const Dataset& data, const ColumnOptions& options, const std::vector<bool>& open,
                    std::vector<ColumnSurvey>& surveys, DataSchema& schema) {
  const ColumnSurvey::Habits habits = ColumnSurvey::habits_of(surveys);
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    Column& column = schema.columns[c];
    if (open[c]) column.role = surveys[c].infer_role(column.name);
    const auto names_it = [&](const std::string& name) { return same_name(name, column.name); };
    if (const std::string doubt = surveys[c].doubt(column.name, habits);
        !doubt.empty() && column.is_amount() && std::ranges::none_of(options.numeric, names_it))
      fail<InputError>("{}, or pass --numeric for that column if it is a fraction", doubt);
    if (open[c] && column.role != Role::numeric && surveys[c].nearly_unique(data.size())) {
      warn(
          fmt::format("column {} has another value in nearly every row, so a model can only memorise it; "
                      "consider --ignore {}{}",
                      quote(column.name), column.name,
                      column.role == Role::whole ? ", or --numeric if it is an amount" : ""));
    }
    if (column.is_amount() && schema.encoding != Encoding::log) surveys[c].fit(column, data.size());
  }
}

}  // namespace

std::vector<std::string> ColumnOptions::names() const {
  std::vector<std::string> all(kLabelNames.begin(), kLabelNames.end());
  for (const TargetSpec& target : targets) all.push_back(target.column);
  for (const auto& list : lists) all.push_back(list.first);
  for (const std::vector<std::string>* given : {&numeric, &categorical, &ignore})
    all.insert(all.end(), given->begin(), given->end());
  return all;
}

DataSchema infer_schema(const Dataset& data, const ColumnOptions& options) {
  const SourceFile& first = data.files().front();
  DataSchema schema{
      .format = first.layout.format, .has_header = !first.layout.names.empty(), .encoding = options.encoding};
  if (is_sparse(schema.format)) {
    name_sparse_columns(data, schema);
  } else {
    name_delimited_columns(first, schema);
  }
  const std::vector<bool> open = apply_options(options, schema);

  CellReader reader(data, schema);
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  std::vector<TargetSurvey> targets(schema.targets.size());
  const CellReader::Visitor survey = [&](int c, std::string_view cell, bool decimal_comma) {
    const Column& column = schema.columns[c];
    if (open[c] || (column.is_amount() && schema.encoding != Encoding::log))
      surveys[c].add(cell, decimal_comma);
    for (std::size_t t = 0; column.role == Role::target && t < targets.size(); ++t) {
      if (schema.targets[t].column == column.name) targets[t].add(schema.targets[t], cell, decimal_comma);
    }
  };
  for_each_sampled(data, std::ssize(schema.columns),
                   [&](const Record& record) { reader.read(record, survey); });
  for (std::size_t t = 0; t < targets.size(); ++t) {
    targets[t].check(schema.targets[t]);
    if (data.size() > 1 && targets[t].only_class()) {
      const std::string problem = find_both_classes(data, schema, reader, schema.targets[t], targets[t]);
      if (!problem.empty()) throw InputError(problem);
      targets[t].check(schema.targets[t]);
    }
    targets[t].fit(schema.columns[schema.find(schema.targets[t].column)]);
    if (!schema.targets[t].positive.empty())
      schema.targets[t].negative = targets[t].values_seen(&schema.targets[t]);
  }
  settle_columns(data, options, open, surveys, schema);
  if (const Inputs inputs(schema); inputs.dense.empty() && inputs.fields.empty() && inputs.lists.empty()) {
    fail<InputError>("{} has no column left to learn from", first.path);
  }
  return schema;
}

void warn_of_one_class(const Dataset& data, const DataSchema& schema) {
  CellReader reader(data, schema);
  for (const TargetSpec& target : schema.targets) {
    TargetSurvey survey;
    if (const std::string problem = find_both_classes(data, schema, reader, target, survey); !problem.empty())
      warn(problem);
  }
}

void warn_of_doubtful_numbers(const Dataset& data, const DataSchema& schema) {
  CellReader reader(data, schema, true);
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  const CellReader::Visitor survey = [&](int c, std::string_view cell, bool decimal_comma) {
    if (schema.columns[c].is_amount()) surveys[c].add(cell, decimal_comma);
  };
  for_each_sampled(data, std::ssize(schema.columns),
                   [&](const Record& record) { reader.read(record, survey); });
  const ColumnSurvey::Habits habits = ColumnSurvey::habits_of(surveys);
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    if (const std::string doubt = surveys[c].doubt(schema.columns[c].name, habits); !doubt.empty())
      warn(fmt::format("{}, {}", data.files().front().path, doubt));
  }
}

}  // namespace shardgrad::detail
