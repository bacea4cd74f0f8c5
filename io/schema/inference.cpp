#include "shardgrad/io/schema/inference.h"

#include <array>
#include <utility>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {
namespace {

constexpr std::array<std::string_view, 5> kLabelNames = {"label", "click", "clicked", "target", "y"};
constexpr Index kMostSampledCells = Index{1} << 23;

// Visits the cells of the sample, or of fewer rows if they are very wide.
void for_each_sampled(const RowSample& sample, const DataSchema& schema, Labels labels,
                      const ColumnReader::Visitor& visit) {
  const ColumnReader reader(sample.source(), schema, labels);
  sample.for_each_run([&](std::span<const Row> rows) { reader.read(rows, visit); },
                      std::min(RowSample::kMostRows, kMostSampledCells / std::ssize(schema.columns)));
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

// Gives a column its role in the earlier model. Returns false if it is still to be inferred.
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

// Adds the earlier model's shares, cuts and extra labels as far as nothing else is said, so that its vectors
// keep their keys.
ColumnOptions with_inherited_options(ColumnOptions options, const DataSchema& schema) {
  if (options.earlier == nullptr) return options;
  const std::vector<std::string> named = options.named();
  const bool cuts_lists = !options.keep_last.empty(), has_more_targets = options.targets.size() > 1;
  for (const Column& column : options.earlier->columns) {
    const auto concerns_it = [&](const auto& name) { return same_name(name, column.name); };
    if (schema.find(column.name) < 0 || has_name(options.ignore, column.name)) continue;
    if (schema.find(column.shares) >= 0 && std::ranges::none_of(options.shares, concerns_it, &Sharing::first))
      options.shares.emplace_back(column.name, column.shares);
    if (column.keep_last > 0 && !cuts_lists) options.keep_last.emplace_back(column.name, column.keep_last);
  }
  for (const TargetSpec& target : options.earlier->targets) {
    if (target.may_be_missing && !has_more_targets && options.takes_more_targets &&
        schema.find(target.column) >= 0 && !has_name(named, target.column))
      options.targets.push_back(target);
  }
  return options;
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

// Gives each column the role that a flag, the earlier model or its type names, in that order of precedence.
// The roles of the others are left to be inferred.
class RoleAssigner {
 public:
  enum class Origin : std::uint8_t { none, flag, earlier_model, type };

  RoleAssigner(const ColumnOptions& options, const Part& part, DataSchema& schema)
      : options_(&options), schema_(&schema), given_(schema.columns.size()) {
    take_targets();
    take_flags();
    take_earlier_roles();
    take_types(part);
    take_shares();
  }

  Origin origin(std::size_t c) const { return given_[c].origin; }

  bool is_inferred(std::size_t c) const {
    const Column& column = schema_->columns[c];
    if (origin(c) != Origin::none || is_unnamed(column.name)) return false;
    return schema_->format == FileFormat::csv || (is_sparse(schema_->format) && column.role == Role::numeric);
  }

 private:
  struct Given {
    Origin origin = Origin::none;
    std::string_view setting;  // that names the role, for messages
  };

  Column& assign(const std::string& name, Role role, Given given) {
    const int c = schema_->require(name, setting(given.setting));
    Column& column = schema_->columns[c];
    if (origin(c) != Origin::none && given_[c].setting != given.setting)
      fail<InputError>("column {} is named by both {} and {}", quote(name), setting(given_[c].setting),
                       setting(given.setting));
    if (is_sparse(schema_->format) && role != Role::ignored && c != 0 && column.role == Role::list) {
      fail<InputError>("{}: {} is a field of {} entries, which can only be used as it is or ignored",
                       setting(given.setting), quote(name), to_string(schema_->format));
    }
    given_[c] = given;
    column.role = role;
    return column;
  }

  void take_targets() {
    std::vector<TargetSpec>& targets = schema_->targets = options_->targets;
    if (options_->earlier != nullptr) inherit_label(*options_, *schema_);
    // A model that names its own targets needs no other label.
    const auto exists = [&](std::string_view name) { return schema_->find(name) >= 0; };
    if (targets.size() > 1 && targets[0].column.empty() && !targets[1].may_be_missing &&
        std::ranges::none_of(kLabelNames, exists))
      targets.erase(targets.begin());
    for (TargetSpec& target : targets) {
      const std::string name = target.column.empty() ? default_label(*schema_) : target.column;
      target.column =
          assign(name, Role::target, {Origin::flag, target.may_be_missing ? "extra_labels" : "label"}).name;
    }
  }

  void take_flags() {
    if (!options_->weight.value_or("").empty())
      assign(*options_->weight, Role::weight, {Origin::flag, "weight"});
    for (const NamedRole& named : options_->roles) {
      for (const std::string& name : named.columns) assign(name, named.role, {Origin::flag, named.setting});
    }
    for (const auto& [name, separator] : options_->lists)
      assign(name, Role::list, {Origin::flag, "multi"}).list_separator = separator;
    for (const std::string& name : options_->ignore) assign(name, Role::ignored, {Origin::flag, "ignore"});
  }

  void take_earlier_roles() {
    for (std::size_t c = 0; options_->earlier != nullptr && c < given_.size(); ++c) {
      if (origin(c) == Origin::none && inherit_role(*options_, schema_->format, schema_->columns[c]))
        given_[c] = {Origin::earlier_model};
    }
  }

  void take_types(const Part& part) {
    for (const std::size_t c : part.list_cells) {
      // The separator is a comma, so that the model can also score text with lists such as [1, 2].
      if (origin(c) == Origin::none)
        assign(schema_->columns[c].name, Role::list, {Origin::type, "multi"}).list_separator = ',';
    }
    for (const std::size_t c : part.vector_cells) {
      if (origin(c) == Origin::none) assign(schema_->columns[c].name, Role::vector, {Origin::type, "vector"});
    }
  }

  // Both columns of a share hold ids, whatever they were to an earlier model.
  void take_shares() {
    for (const auto& [name, owner] : options_->shares) {
      for (const std::string& each : {name, owner}) {
        const int c = schema_->require(each, setting("share"));
        Role& role = schema_->columns[c].role;
        if (role == Role::list) continue;
        if (origin(c) == Origin::none || origin(c) == Origin::earlier_model) {
          given_[c] = {Origin::flag, "share"};
          role = Role::categorical;
        }
        if (role != Role::categorical)
          refuse("`share`: column {} holds no ids, since it is named by {}", quote(each),
                 setting(given_[c].setting));
      }
    }
  }

  const ColumnOptions* options_;
  DataSchema* schema_;
  std::vector<Given> given_;  // by column
};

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

// Surveys each column, and checks and fits the targets.
std::vector<ColumnSurvey> survey_columns(const RowSample& sample, const RoleAssigner& roles,
                                         DataSchema& schema) {
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  std::vector<TargetSurvey> targets(schema.targets.begin(), schema.targets.end());
  std::vector<bool> is_inferred;
  for (std::size_t c = 0; c < surveys.size(); ++c) is_inferred.push_back(roles.is_inferred(c));
  for_each_sampled(sample, schema, Labels::required, [&](int c, const Cell& cell) {
    const Column& column = schema.columns[c];
    if (is_inferred[c]) return surveys[c].add(cell);
    if (const ColumnKind* kind = kind_of(column.role)) return kind->survey(cell, schema, surveys[c]);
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

void fit_columns(const RowSample& sample, const DataSchema* earlier, const RoleAssigner& roles,
                 DataSchema& schema) {
  const Index rows = sample.source().size();
  std::vector<ColumnSurvey> surveys = survey_columns(sample, roles, schema);
  const std::vector<std::string> doubts = thousands_doubts(surveys, schema);
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    Column& column = schema.columns[c];
    const bool is_inferred = roles.is_inferred(c);
    if (is_inferred) column.role = infer_role(surveys[c], column.name);
    column.spelling = Spelling::text;
    if (const ColumnKind* kind = kind_of(column.role)) kind->fit(surveys[c], schema, rows, column);
    const int before = earlier == nullptr ? -1 : earlier->find(column.name);
    if (before >= 0) inherit_encoding(*earlier, earlier->columns[before], column);

    if (!doubts[c].empty() && column.is_numeric() && roles.origin(c) != RoleAssigner::Origin::flag) {
      const std::string message =
          advice("{}, or pass `numeric` for that column if it is a fraction", doubts[c]);
      if (before < 0) throw InputError(message);
      warn(message);
    }
    if (is_inferred && column.has_ids() && surveys[c].is_nearly_unique(rows)) {
      warn(
          advice("column {} has another value in nearly every row, so a model can only memorise it; "
                 "consider `ignore {}`{}",
                 quote(column.name), column.name,
                 column.role == Role::whole ? advice(", or `numeric` if it is a quantity") : ""));
    }
  }
}

}  // namespace

std::vector<std::string> ColumnOptions::named() const {
  std::vector<std::string> all = ignore;
  for (const TargetSpec& target : targets) all.push_back(target.column);
  if (weight) all.push_back(*weight);
  for (const auto& list : lists) all.push_back(list.first);
  for (const auto& [name, owner] : shares) all.insert(all.end(), {name, owner});
  for (const NamedRole& given : roles) all.insert(all.end(), given.columns.begin(), given.columns.end());
  return all;
}

ReadHints ColumnOptions::hints() const {
  const TargetSpec& label = targets.front();
  ReadHints hints{
      .names = named(), .wanted = named(), .ignored = ignore, .has_binary_label = label.reads_booleans()};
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

DataSchema infer_schema(const RowSample& sample, const ColumnOptions& given) {
  const Part& first = sample.source().parts().front();
  if (!is_sparse(first.format)) require_columns(first);
  DataSchema schema = bare_schema(first);
  schema.encoding = given.encoding;
  if (is_sparse(schema.format)) choose_sparse_columns(sample, given.earlier, schema);
  const ColumnOptions options = with_inherited_options(given, schema);
  const RoleAssigner roles(options, first, schema);
  apply_shares(options.shares, schema);
  cut_lists(options.keep_last, schema);
  choose_tasks(sample, schema);
  fit_columns(sample, options.earlier, roles, schema);
  for (Column& column : schema.columns) {
    if (column.shares.empty()) continue;
    const Column& owner = schema.columns[schema.find(column.shares)];
    // A list that keeps its own ids takes them as they are written.
    column.spelling =
        owner.role == Role::list && column.role != Role::list ? Spelling::exact : owner.spelling;
  }
  line_up_lists(sample, schema);
  if (std::ranges::none_of(schema.columns, &Column::is_feature))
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

void warn_of_doubtful_numbers(const RowSample& sample, const DataSchema& schema) {
  std::vector<ColumnSurvey> surveys(schema.columns.size());
  for_each_sampled(sample, schema, Labels::optional, [&](int c, const Cell& cell) {
    if (schema.columns[c].is_numeric()) surveys[c].add(cell);
  });
  for (const std::string& doubt : thousands_doubts(surveys, schema)) {
    if (!doubt.empty()) warn(fmt::format("{}, {}", sample.source().parts().front().name, doubt));
  }
}

}  // namespace shardgrad::detail
