#include "shardgrad/io/schema/inference.h"

#include <utility>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/kinds/kind.h"
#include "shardgrad/io/schema/time_columns.h"
#include "shardgrad/io/schema/written_lists.h"

namespace shardgrad::detail {
namespace {

void name_delimited_columns(const Part& part, DataSchema& schema) {
  const Index own_width = part.width - std::ssize(part.added_names);
  // A separator may end Criteo's rows.
  const Index width =
      schema.format == FileFormat::criteo && own_width == kCriteoColumns + 1 && part.added_names.empty()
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
  for (const std::string& name : part.added_names)
    schema.columns.push_back({name, schema.format == FileFormat::criteo ? Role::categorical : Role::ignored});
  auto column = schema.columns.end() - std::ssize(part.join_keys);
  for (const std::string& key : part.join_keys) column++->joined_by = key;
}

// An extra label that is not plainly binary, but holds numbers, is one to regress on.
void choose_tasks(const RowSample& sample, DataSchema& schema) {
  for (TargetSpec& target : schema.targets) {
    if (!target.may_be_missing || target.task != Task::binary || !target.positive.empty()) continue;
    const int column = schema.find(target.column);
    Index filled = 0, other_numbers = 0;
    for_each_sampled(sample, schema, Labels::required, [&](int c, const Cell& cell) {
      NumberText buffer;
      const std::string_view text = spelled(cell, buffer);
      if (c != column || is_missing(text)) return;
      ++filled;
      other_numbers +=
          parse_number(text, cell.decimal_comma) && !parse_boolean(text, cell.decimal_comma) ? 1 : 0;
    });
    // Fewer may be slips, and are then bad rows.
    if (100 * other_numbers > filled) target.task = Task::regression;
  }
}

// Passes on the cells of a target's column.
ColumnReader::Visitor labels_into(TargetSurvey& survey, const TargetSpec& target, const DataSchema& schema) {
  return [&survey, column = schema.find(target.column)](int c, const Cell& cell) {
    if (c == column) survey.add(cell);
  };
}

// A rare class can miss the sample, so all rows are searched. Returns what is wrong, or nothing.
std::string find_both_classes(const Source& data, const DataSchema& schema, const TargetSpec& target,
                              TargetSurvey& survey) {
  const ColumnReader reader(data, schema, Labels::required);
  scan_rows(data, {0, data.size()}, [&](std::span<const Row> rows) {
    reader.read(rows, labels_into(survey, target, schema));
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

void check_target(const Source& data, const DataSchema& schema, const TargetSpec& target,
                  TargetSurvey& survey) {
  survey.check();
  if (data.size() <= 1 || !survey.only_class()) return;
  const std::string problem = find_both_classes(data, schema, target, survey);
  if (!problem.empty()) throw InputError(problem);
  survey.check();
}

bool needs_inference(const Column& column, RoleOrigin origin, FileFormat format) {
  if (origin != RoleOrigin::none || is_unnamed(column.name)) return false;
  return format == FileFormat::csv || !column.joined_by.empty() ||
         (is_sparse(format) && column.role == Role::numeric);
}

// After the times, which may be written in words too.
void take_texts(const RowSample& sample, std::span<RoleOrigin> origins, DataSchema& schema) {
  if (std::ranges::none_of(schema.columns, [&](const Column& column) {
        return schema.format == FileFormat::csv || !column.joined_by.empty();
      }))
    return;
  for (const int c : find_texts(sample, schema)) {
    if (!needs_inference(schema.columns[c], origins[c], schema.format)) continue;
    schema.columns[c].role = Role::list;
    schema.columns[c].list_separator = kBetweenWords;
    origins[c] = RoleOrigin::type;
  }
}

// Surveys each column, and checks and fits the targets.
std::vector<ColumnSurvey> survey_columns(const RowSample& sample, const std::vector<bool>& is_inferred,
                                         DataSchema& schema) {
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  std::vector<TargetSurvey> targets(schema.targets.begin(), schema.targets.end());
  for_each_sampled(sample, schema, Labels::required, [&](int c, const Cell& cell) {
    const Column& column = schema.columns[c];
    ++surveys[c].cells;
    surveys[c].empty_cells += cell.kind == Cell::Kind::text && cell.text.empty() ? 1 : 0;
    if (is_inferred[c]) return surveys[c].add(cell);
    if (const ColumnKind* kind = kind_of(column.role)) return kind->survey(column, cell, schema, surveys[c]);
    for (std::size_t t = 0; column.role == Role::target && t < targets.size(); ++t) {
      if (schema.targets[t].column == column.name) targets[t].add(cell);
    }
  });
  for (std::size_t t = 0; t < targets.size(); ++t) {
    TargetSpec& target = schema.targets[t];
    check_target(sample.source(), schema, target, targets[t]);
    targets[t].fit(schema.columns[schema.find(target.column)]);
    if (!target.positive.empty()) target.negative = targets[t].values_seen(/*only_negative=*/true);
  }
  return surveys;
}

Role infer_role(ColumnSurvey& seen, const std::string& name) {
  const ColumnKind* asked = nullptr;
  for (const RoleTraits& traits : kRoles) {
    // A kind with two roles is asked once, since it may warn.
    if (std::exchange(asked, &traits.kind()) == &traits.kind()) continue;
    if (const std::optional<Role> role = traits.kind().recognise(seen, name)) return *role;
  }
  return Role::ignored;
}

// A warm start keeps the keys and encodings that the earlier model's weights were trained on.
void inherit_encoding(const DataSchema& earlier, const Column& before, Column& column) {
  if (before.role == column.role) column.spelling = before.spelling;
  if (column.is_feature() && kind_of(before.role) == kind_of(column.role))
    kind_of(column.role)->inherit(earlier, before, column);
}

void fit_columns(const RowSample& sample, const DataSchema* earlier, std::span<const RoleOrigin> origins,
                 DataSchema& schema) {
  const Index rows = sample.source().size();
  std::vector<bool> is_inferred;
  for (std::size_t c = 0; c < schema.columns.size(); ++c)
    is_inferred.push_back(needs_inference(schema.columns[c], origins[c], schema.format));
  std::vector<ColumnSurvey> surveys = survey_columns(sample, is_inferred, schema);
  const std::vector<std::string> doubts = thousands_doubts(surveys, schema);
  const std::unordered_map<std::string, int> earlier_columns =
      (earlier != nullptr ? *earlier : DataSchema()).by_name();
  const Part& first = sample.source().parts().front();
  const bool trusts_padding = first.layout.pad_rows == YesNo::yes && !first.guesses_padding;
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    Column& column = schema.columns[c];
    if (is_inferred[c]) column.role = infer_role(surveys[c], column.name);
    if (is_inferred[c] || column.role == Role::categorical)
      surveys[c].refuse_rounded_ids(column.name, is_inferred[c]);
    column.spelling = Spelling::text;
    column.is_always_filled = column.is_feature() && !trusts_padding && surveys[c].is_always_filled();
  }
  parallel_for(std::ssize(surveys), [&](Index c) {
    Column& column = schema.columns[c];
    if (const ColumnKind* kind = kind_of(column.role)) kind->fit(surveys[c], schema, rows, column);
  });
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    Column& column = schema.columns[c];
    const auto found = earlier_columns.find(lower(column.name));
    const int before = found == earlier_columns.end() ? -1 : found->second;
    if (before >= 0) inherit_encoding(*earlier, earlier->columns[before], column);

    if (!doubts[c].empty() && column.is_numeric() && origins[c] != RoleOrigin::flag) {
      const std::string message =
          advice("{}, or pass `numeric` for that column if it is a fraction", doubts[c]);
      if (before < 0) throw InputError(message);
      warn(message);
    }
    if (is_inferred[c] && column.has_ids() && surveys[c].is_nearly_unique(rows)) {
      warn(
          advice("column {} has another value in nearly every row, so a model can only memorise it; "
                 "consider `ignore {}`{}",
                 quote(column.name), column.name,
                 column.role == Role::whole ? advice(", or `numeric` if it is a quantity") : ""));
    }
  }
}

}  // namespace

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

DataSchema infer_schema(const RowSample& sample, const ColumnOptions& given) {
  const Part& first = sample.source().parts().front();
  if (!is_sparse(first.format)) require_columns(first);
  DataSchema schema = bare_schema(first);
  schema.encoding = given.encoding;
  if (is_sparse(schema.format)) choose_sparse_columns(sample, given.earlier, schema);
  std::vector<RoleOrigin> origins = apply_options(given, sample, schema);
  find_times(sample, given, origins, schema);
  take_texts(sample, origins, schema);
  choose_tasks(sample, schema);
  fit_columns(sample, given.earlier, origins, schema);
  for (Column& column : schema.columns) {
    if (column.shares.empty()) continue;
    const Column& owner = schema.columns[schema.find(column.shares)];
    // A list that keeps its own ids takes them as they are written.
    column.spelling =
        owner.role == Role::list && column.role != Role::list ? Spelling::exact : owner.spelling;
  }
  line_up_lists(sample, schema);
  if (const Inputs inputs(schema); inputs.dense.empty() && inputs.fields.empty() && inputs.lists.empty())
    fail<InputError>("{} has no column left to learn from", first.name);
  return schema;
}

void require_labels(const RowSample& sample, const DataSchema& schema) {
  for (const TargetSpec& target : schema.targets) {
    TargetSurvey survey(target);
    for_each_sampled(sample, schema, Labels::required, labels_into(survey, target, schema));
    check_target(sample.source(), schema, target, survey);
  }
}

void warn_of_one_class(const Source& data, const DataSchema& schema) {
  for (const TargetSpec& target : schema.targets) {
    TargetSurvey survey(target);
    if (const std::string problem = find_both_classes(data, schema, target, survey); !problem.empty())
      warn(problem);
  }
}

void check_numbers_and_ids(const RowSample& sample, const DataSchema& schema) {
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  for_each_sampled(sample, schema, Labels::optional, [&](int c, const Cell& cell) {
    const bool may_be_rounded =
        schema.columns[c].role == Role::categorical &&
        (cell.is_real() || cell.text.find('+') != std::string_view::npos || cell.text.ends_with(".0"));
    if (schema.columns[c].is_numeric() || may_be_rounded) {
      surveys[c].add(cell);
    } else {
      ++surveys[c].rows;
    }
  });
  const std::vector<std::string> doubts = thousands_doubts(surveys, schema);
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    if (!schema.columns[c].is_numeric()) {
      surveys[c].refuse_rounded_ids(schema.columns[c].name, false);
    } else if (!doubts[c].empty()) {
      warn(fmt::format("{}, {}", sample.source().parts().front().name, doubts[c]));
    }
  }
}

}  // namespace shardgrad::detail
