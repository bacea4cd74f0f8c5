#include "shardgrad/io/schema/inference.h"

#include <array>
#include <functional>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/column_survey.h"
#include "shardgrad/io/schema/vector_cells.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

constexpr std::array<std::string_view, 5> kLabelNames = {"label", "click", "clicked", "target", "y"};
constexpr Index kMostSurveyRuns = 1024;
constexpr Index kMostSampledCells = Index{1} << 23;

void for_each_sampled(const Source& data, Index columns, const std::function<void(const Row&)>& visit) {
  const Index most_runs = std::min(kMostSurveyRuns, kMostSampledCells / (kSampleRunRows * columns) + 1);
  sample_rows(data, kSampleRunRows, most_runs,
              [&](std::span<const Row> rows) { std::ranges::for_each(rows, visit); });
}

void name_delimited_columns(const Part& part, DataSchema& schema) {
  const Index own_width = part.width - std::ssize(part.folder_names);
  // A separator may end Criteo's rows.
  const Index width =
      schema.format == FileFormat::criteo && own_width == kCriteoColumns + 1 && part.folder_names.empty()
          ? kCriteoColumns
          : own_width;
  if (schema.format == FileFormat::criteo && width != kCriteoColumns) {
    fail<InputError>("{} has {} columns, but Criteo's format has {}", part.name, part.width, kCriteoColumns);
  }
  for (Index c = 0; c < width; ++c) {
    if (schema.format != FileFormat::criteo) {
      schema.columns.push_back({schema.has_header ? part.names[c] : fmt::format("c{}", c + 1)});
    } else if (c <= kCriteoNumeric) {
      schema.columns.push_back({c == 0 ? "label" : fmt::format("I{}", c), Role::numeric});
    } else {
      schema.columns.push_back({fmt::format("C{}", c - kCriteoNumeric), Role::categorical});
    }
  }
  for (const std::string& name : part.folder_names)
    schema.columns.push_back({name, schema.format == FileFormat::criteo ? Role::categorical : Role::ignored});
}

std::string default_label(const DataSchema& schema) {
  std::vector<std::string_view> found;
  std::ranges::copy_if(kLabelNames, std::back_inserter(found),
                       [&](std::string_view name) { return schema.find(name) >= 0; });
  // Beside a clearer name, y is more likely a coordinate.
  if (found.size() > 1 && found.back() == "y") found.pop_back();
  if (found.size() > 1)
    refuse("both '{}' and '{}' could be the label; choose one with `label`", found[0], found[1]);
  if (found.empty()) schema.require("label", advice("name the label column with `label`"));
  return std::string(found.front());
}

// The label, and how to read it, are the earlier model's as far as nothing else is said.
void inherit_label(const ColumnOptions& options, DataSchema& schema) {
  const TargetSpec& before = options.earlier->targets.front();
  TargetSpec label = schema.targets.front();
  if (schema.find(before.column) < 0 || !(label.column.empty() || same_name(label.column, before.column)))
    return;
  label.column = before.column;
  if (label.positive.empty() && !label.threshold && (!options.task_is_given || label.task == before.task))
    label = before;
  schema.targets.front() = label;
  const auto is_label = [&](const TargetSpec& target) { return same_name(target.column, label.column); };
  schema.targets.erase(std::remove_if(schema.targets.begin() + 1, schema.targets.end(), is_label),
                       schema.targets.end());
}

// False if the column is still to be inferred.
bool inherit_role(const ColumnOptions& options, FileFormat format, Column& column) {
  const int found = options.earlier->find(column.name);
  if (found < 0) return false;
  const Column& before = options.earlier->columns[found];
  // A label or weight that has been replaced would give the new label away.
  const bool is_replaced = before.role == Role::target || (before.role == Role::weight && options.weight);
  const Role role = is_replaced ? Role::ignored : before.role;
  const bool is_sparse_field = (is_sparse(format) && column.role == Role::list) ||
                               (is_sparse(options.earlier->format) && role == Role::list);
  if (is_sparse_field && role != Role::ignored) return false;
  column.role = role;
  column.list_separator = before.list_separator;
  return true;
}

void cut_lists(const std::vector<std::pair<std::string, Index>>& keep_last, DataSchema& schema) {
  for (const auto& [name, count] : keep_last) {
    if (is_sparse(schema.format))
      refuse("`keep_last`: the entries of {} have no order", to_string(schema.format));
    if (!name.empty() && schema.columns[schema.require(name, setting("keep_last"))].role != Role::list)
      refuse("`keep_last`: column {} is no list; name it with `multi`", quote(name));
    for (Column& column : schema.columns) {
      if (column.role == Role::list && (name.empty() ? column.keep_last == 0 : same_name(name, column.name)))
        column.keep_last = count;
    }
  }
}

// The earlier model's, as far as nothing else is said, so that its vectors keep their keys.
ColumnOptions with_inherited_options(ColumnOptions options, const DataSchema& schema) {
  if (options.earlier == nullptr) return options;
  const std::vector<std::string> named = options.named();
  const auto is_named = [&](const std::string& name) {
    return std::ranges::any_of(named, std::bind_front(same_name, name));
  };
  const bool cuts_lists = !options.keep_last.empty(), has_more_targets = options.targets.size() > 1;
  for (const Column& column : options.earlier->columns) {
    const auto concerns_it = [&](const auto& name) { return same_name(name, column.name); };
    if (schema.find(column.name) < 0 || std::ranges::any_of(options.ignore, concerns_it)) continue;
    if (schema.find(column.shares) >= 0 && std::ranges::none_of(options.shares, concerns_it, &Sharing::first))
      options.shares.emplace_back(column.name, column.shares);
    if (column.keep_last > 0 && !cuts_lists) options.keep_last.emplace_back(column.name, column.keep_last);
  }
  for (const TargetSpec& target : options.earlier->targets) {
    if (target.may_be_missing && !has_more_targets && options.takes_more_targets &&
        schema.find(target.column) >= 0 && !is_named(target.column))
      options.targets.push_back(target);
  }
  return options;
}

// An extra label that is not plainly binary, but holds numbers, is one to regress on.
void choose_tasks(const Source& data, DataSchema& schema) {
  for (TargetSpec& target : schema.targets) {
    if (!target.may_be_missing || target.task != Task::binary || !target.positive.empty()) continue;
    const int column = schema.find(target.column);
    Index filled = 0, other_numbers = 0;
    const ColumnReader reader(data, schema, Labels::required);
    const ColumnReader::Visitor add = [&](int c, const Cell& cell) {
      NumberText room;
      const std::string_view text = spelled(cell, room);
      if (c != column || is_missing(text)) return;
      ++filled;
      other_numbers +=
          parse_number(text, cell.decimal_comma) && !parse_boolean(text, cell.decimal_comma) ? 1 : 0;
    };
    for_each_sampled(data, std::ssize(schema.columns), [&](const Row& row) { reader.read(row, add); });
    // Fewer may be slips, and are then bad rows.
    if (100 * other_numbers > filled) target.task = Task::regression;
  }
}

// Returns which columns are left to infer.
std::vector<bool> apply_options(const ColumnOptions& options, const Part& part, DataSchema& schema) {
  std::vector<std::string_view> given_by(schema.columns.size());
  const auto assign = [&](const std::string& name, Role role, std::string_view option) -> Column& {
    const int c = schema.require(name, setting(option));
    if (!given_by[c].empty() && given_by[c] != option)
      fail<InputError>("column {} is named by both {} and {}", quote(name), setting(given_by[c]),
                       setting(option));
    if (is_sparse(schema.format) && role != Role::ignored && c != 0 && schema.columns[c].role == Role::list) {
      fail<InputError>("{}: {} is a field of {} entries, which can only be used as it is or ignored",
                       setting(option), quote(name), to_string(schema.format));
    }
    given_by[c] = option;
    schema.columns[c].role = role;
    return schema.columns[c];
  };
  schema.targets = options.targets;
  if (options.earlier != nullptr) inherit_label(options, schema);
  // A model that names its own targets needs no other label.
  const auto exists = [&](std::string_view name) { return schema.find(name) >= 0; };
  if (schema.targets.size() > 1 && schema.targets[0].column.empty() && !schema.targets[1].may_be_missing &&
      std::ranges::none_of(kLabelNames, exists)) {
    schema.targets.erase(schema.targets.begin());
  }
  for (TargetSpec& target : schema.targets) {
    target.column = assign(target.column.empty() ? default_label(schema) : target.column, Role::target,
                           target.may_be_missing ? "extra_labels" : "label")
                        .name;
  }
  if (!options.weight.value_or("").empty()) assign(*options.weight, Role::weight, "weight");
  for (const std::string& name : options.numeric) assign(name, Role::numeric, "numeric");
  for (const std::string& name : options.categorical) assign(name, Role::categorical, "categorical");
  for (const auto& [name, separator] : options.lists)
    assign(name, Role::list, "multi").list_separator = separator;
  for (const std::string& name : options.vectors) assign(name, Role::vector, "vector");
  for (const std::string& name : options.ignore) assign(name, Role::ignored, "ignore");

  for (std::size_t c = 0; options.earlier != nullptr && c < given_by.size(); ++c) {
    if (given_by[c].empty() && inherit_role(options, schema.format, schema.columns[c]))
      given_by[c] = "warm_start";
  }
  for (const std::size_t c : part.list_cells) {
    // A comma, so that the model can also score text with lists such as [1, 2].
    if (given_by[c].empty()) assign(schema.columns[c].name, Role::list, "multi").list_separator = ',';
  }

  for (const std::size_t c : part.vector_cells) {
    if (given_by[c].empty()) assign(schema.columns[c].name, Role::vector, "vector");
  }
  for (const auto& [name, owner] : options.shares) {
    for (const std::string& each : {name, owner}) {
      const int c = schema.require(each, setting("share"));
      const bool is_inherited = given_by[c] == "warm_start";
      if (schema.columns[c].role != Role::list && (given_by[c].empty() || is_inherited)) {
        given_by[c] = "share";
        schema.columns[c].role = Role::categorical;
      }
      if (schema.columns[c].role != Role::list && schema.columns[c].role != Role::categorical)
        refuse("`share`: column {} holds no ids, since it is named by {}", quote(each), setting(given_by[c]));
    }
  }
  std::vector<bool> open(schema.columns.size());
  for (std::size_t c = 0; c < open.size(); ++c) {
    const Column& column = schema.columns[c];
    // pandas writes its row numbers without a name, and calls them "Unnamed: 0" once it has read them back.
    const bool unnamed = column.name.empty() || lower(column.name).starts_with("unnamed: ");
    open[c] =
        given_by[c].empty() && !unnamed &&
        (schema.format == FileFormat::csv || (is_sparse(schema.format) && column.role == Role::numeric));
  }
  return open;
}

// A rare class can miss the sample, so all rows are searched. Returns what is wrong, or nothing.
std::string find_both_classes(const Source& data, const DataSchema& schema, const ColumnReader& reader,
                              const TargetSpec& target, TargetSurvey& survey) {
  const int column = schema.find(target.column);
  const ColumnReader::Visitor add_label = [&](int c, const Cell& cell) {
    if (c == column) survey.add(target, cell);
  };
  scan_rows(data, {0, data.size()}, [&](std::span<const Row> rows) {
    for (const Row& row : rows) reader.read(row, add_label);
    return survey.only_class().has_value();
  });
  const std::optional<float> only = survey.only_class();
  if (!only) return "";
  return advice("{} holds one class only: every row is {}, with {} in the label column {}; check {}",
                data.parts().size() == 1 ? data.parts()[0].name : "the data",
                *only > 0 ? "positive" : "negative", survey.values_seen(), quote(target.column),
                target.may_be_missing ? advice("`extra_labels` and `extra_positive`")
                                      : advice("`label`, `positive` and `label_threshold`"));
}

void check_target(const Source& data, const DataSchema& schema, const ColumnReader& reader,
                  const TargetSpec& target, TargetSurvey& sample) {
  sample.check(target);
  if (data.size() <= 1 || !sample.only_class()) return;
  const std::string problem = find_both_classes(data, schema, reader, target, sample);
  if (!problem.empty()) throw InputError(problem);
  sample.check(target);
}

void settle_columns(const Source& data, const ColumnOptions& options, const std::vector<bool>& open,
                    std::vector<ColumnSurvey>& surveys, DataSchema& schema) {
  const ColumnSurvey::Habits habits = ColumnSurvey::habits_of(surveys);
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    Column& column = schema.columns[c];
    if (open[c]) column.role = surveys[c].infer_role(column.name);
    const int before = options.earlier == nullptr ? -1 : options.earlier->find(column.name);
    const bool keeps_keys = before >= 0 && options.earlier->columns[before].role == column.role;
    column.spelling =
        keeps_keys ? options.earlier->columns[before].spelling : surveys[c].spelling(column.role);
    const auto names_it = [&](const std::string& name) { return same_name(name, column.name); };
    if (const std::string doubt = surveys[c].doubt(column.name, habits);
        !doubt.empty() && column.is_numeric() && std::ranges::none_of(options.numeric, names_it)) {
      const std::string message = advice("{}, or pass `numeric` for that column if it is a fraction", doubt);
      if (before < 0) throw InputError(message);
      warn(message);
    }
    if (open[c] && column.role != Role::numeric && surveys[c].nearly_unique(data.size())) {
      warn(
          advice("column {} has another value in nearly every row, so a model can only memorise it; "
                 "consider `ignore {}`{}",
                 quote(column.name), column.name,
                 column.role == Role::whole ? advice(", or `numeric` if it is a quantity") : ""));
    }
    if (column.is_numeric() && schema.encoding != NumericEncoding::log) surveys[c].fit(column, data.size());
  }
}

}  // namespace

std::vector<std::string> ColumnOptions::named() const {
  std::vector<std::string> all;
  for (const TargetSpec& target : targets) all.push_back(target.column);
  if (weight) all.push_back(*weight);
  for (const auto& list : lists) all.push_back(list.first);
  for (const auto& [name, owner] : shares) all.insert(all.end(), {name, owner});
  for (const std::vector<std::string>* given : {&numeric, &categorical, &ignore, &vectors})
    all.insert(all.end(), given->begin(), given->end());
  return all;
}

ReadHints ColumnOptions::hints() const {
  const TargetSpec& label = targets.front();
  ReadHints hints{
      .names = named(),
      .wanted = named(),
      .ignored = ignore,
      .has_binary_label = label.task == Task::binary && !label.threshold && label.positive.empty()};
  hints.names.insert(hints.names.end(), kLabelNames.begin(), kLabelNames.end());
  // A folder called y= or target= is hardly a label.
  if (label.column.empty())
    hints.wanted.insert(hints.wanted.end(), kLabelNames.begin(), kLabelNames.end() - 2);
  if (earlier == nullptr) return hints;
  const ReadHints before = earlier->hints();
  hints.earlier = before.earlier;
  hints.has_binary_label = hints.has_binary_label && before.has_binary_label;
  std::ranges::copy(before.names, std::back_inserter(hints.wanted));
  if (earlier->has_header) std::ranges::copy(before.names, std::back_inserter(hints.names));
  return hints;
}

void require_columns(const Part& part) {
  if (part.width < 2 && part.names.empty()) {
    refuse(
        "{} fits no format: no usual separator cuts its lines into equally many cells, and they are not "
        "libsvm or libffm; name another with `separator`",
        part.name);
  }
}

DataSchema bare_schema(const Part& part) {
  DataSchema schema{.format = part.format, .has_header = !part.names.empty(), .layout = part.layout};
  if (!is_sparse(schema.format)) name_delimited_columns(part, schema);
  return schema;
}

DataSchema infer_schema(const Source& data, const ColumnOptions& given) {
  const Part& first = data.parts().front();
  if (!is_sparse(first.format)) require_columns(first);
  DataSchema schema = bare_schema(first);
  schema.encoding = given.encoding;
  if (is_sparse(schema.format)) choose_sparse_columns(data, given.earlier, schema);
  const ColumnOptions options = with_inherited_options(given, schema);
  const std::vector<bool> open = apply_options(options, first, schema);
  apply_shares(options.shares, schema);
  cut_lists(options.keep_last, schema);
  choose_tasks(data, schema);

  const ColumnReader reader(data, schema, Labels::required);
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  std::vector<TargetSurvey> targets(schema.targets.size());
  std::map<int, VectorSurvey> vectors;
  const ColumnReader::Visitor survey = [&](int c, const Cell& cell) {
    const Column& column = schema.columns[c];
    if (column.role == Role::vector) vectors[c].add(cell);
    const bool has_unknown_ids = column.role == Role::categorical && schema.format != FileFormat::criteo;
    if (open[c] || has_unknown_ids || (column.is_numeric() && schema.encoding != NumericEncoding::log))
      surveys[c].add(cell);
    for (std::size_t t = 0; column.role == Role::target && t < targets.size(); ++t) {
      if (schema.targets[t].column == column.name) targets[t].add(schema.targets[t], cell);
    }
  };
  for_each_sampled(data, std::ssize(schema.columns), [&](const Row& row) { reader.read(row, survey); });
  for (std::size_t t = 0; t < targets.size(); ++t) {
    check_target(data, schema, reader, schema.targets[t], targets[t]);

    targets[t].fit(schema.columns[schema.find(schema.targets[t].column)]);
    if (!schema.targets[t].positive.empty())
      schema.targets[t].negative = targets[t].values_seen(&schema.targets[t]);
  }
  settle_columns(data, options, open, surveys, schema);
  for (const auto& [c, sample] : vectors) sample.fit(schema.columns[c]);
  for (Column& column : schema.columns) {
    if (column.shares.empty()) continue;
    const Column& owner = schema.columns[schema.find(column.shares)];
    // A list that keeps its own ids takes them as they are written.
    column.spelling =
        owner.role == Role::list && column.role != Role::list ? Spelling::exact : owner.spelling;
  }
  line_up_lists(data, schema);
  if (const Inputs inputs(schema); inputs.dense.empty() && inputs.fields.empty() && inputs.lists.empty()) {
    fail<InputError>("{} has no column left to learn from", first.name);
  }
  return schema;
}

void require_labels(const Source& data, const DataSchema& schema) {
  const ColumnReader reader(data, schema, Labels::required);
  for (const TargetSpec& target : schema.targets) {
    const int column = schema.find(target.column);
    TargetSurvey sample;
    const ColumnReader::Visitor add_label = [&](int c, const Cell& cell) {
      if (c == column) sample.add(target, cell);
    };
    for_each_sampled(data, std::ssize(schema.columns), [&](const Row& row) { reader.read(row, add_label); });
    check_target(data, schema, reader, target, sample);
  }
}

void warn_of_one_class(const Source& data, const DataSchema& schema) {
  const ColumnReader reader(data, schema, Labels::required);
  for (const TargetSpec& target : schema.targets) {
    TargetSurvey survey;
    if (const std::string problem = find_both_classes(data, schema, reader, target, survey); !problem.empty())
      warn(problem);
  }
}

void warn_of_doubtful_numbers(const Source& data, const DataSchema& schema) {
  const ColumnReader reader(data, schema, Labels::optional);
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  const ColumnReader::Visitor survey = [&](int c, const Cell& cell) {
    if (schema.columns[c].is_numeric()) surveys[c].add(cell);
  };
  for_each_sampled(data, std::ssize(schema.columns), [&](const Row& row) { reader.read(row, survey); });
  const ColumnSurvey::Habits habits = ColumnSurvey::habits_of(surveys);
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    if (const std::string doubt = surveys[c].doubt(schema.columns[c].name, habits); !doubt.empty())
      warn(fmt::format("{}, {}", data.parts().front().name, doubt));
  }
}

}  // namespace shardgrad::detail
