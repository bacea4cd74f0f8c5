#include "shardgrad/io/schema/column_options.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/written_lists.h"

namespace shardgrad::detail {

bool has_usual_label(const DataSchema& schema) {
  return std::ranges::any_of(kLabelNames, [&](std::string_view name) { return schema.find(name) >= 0; });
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

namespace {

// The label, and how to read it, are the earlier model's as far as nothing else is said.
void inherit_label(const ColumnOptions& options, DataSchema& schema) {
  const TargetSpec& before = options.earlier->targets.front();
  TargetSpec label = schema.targets.front();
  if (schema.find(before.column) < 0 || !(label.column.empty() || same_name(label.column, before.column)))
    return;
  label.column = before.column;
  if (label.positive.empty() && !label.threshold && (!options.task_is_given || label.task == before.task))
    label = before;
  if (label.task == Task::ranking && !options.targets.front().group.empty())
    label.group = options.targets.front().group;
  schema.targets.front() = label;
  const auto is_label = [&](const TargetSpec& target) { return same_name(target.column, label.column); };
  schema.targets.erase(std::remove_if(schema.targets.begin() + 1, schema.targets.end(), is_label),
                       schema.targets.end());
}

// Gives a column its role in the earlier model. Returns false if it is still to be inferred.
bool inherit_role(const ColumnOptions& options, const Column& before, FileFormat format, Column& column) {
  // A label or weight that has been replaced would give the new label away.
  const bool is_replaced = before.role == Role::target || (before.role == Role::weight && options.weight);
  const Role role = is_replaced ? Role::ignored : before.role;
  const bool is_sparse_field = (is_sparse(format) && column.role == Role::list) ||
                               (is_sparse(options.earlier->format) && role == Role::list);
  if (is_sparse_field && role != Role::ignored) return false;
  column.role = role;
  column.list_separator = before.list_separator;
  if (before.time) column.time = {.format = before.time->format};
  return true;
}

void cut_lists(const std::vector<std::pair<std::string, Index>>& keep_last, DataSchema& schema) {
  for (const auto& [name, count] : keep_last) {
    if (is_sparse(schema.format))
      refuse("`keep_last`: the entries of {} have no order", to_string(schema.format));
    if (!name.empty() && schema.columns[schema.require(name, setting("keep_last"))].role != Role::list)
      refuse("`keep_last`: column {} is no list; name it with `multi`", quote(name));
    for (Column& column : schema.columns) {
      if (column.role == Role::list &&
          (name.empty() ? column.keep_last == 0 && !column.has_words() : same_name(name, column.name)))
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
    if ((column.shares.empty() && column.keep_last == 0) || schema.find(column.name) < 0 ||
        has_name(options.ignore, column.name))
      continue;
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

// Gives each column the role that a flag, the earlier model or its type names, in that order of precedence.
// The roles of the others are left to be inferred.
class RoleAssigner {
 public:
  RoleAssigner(const ColumnOptions& options, const RowSample& sample, DataSchema& schema)
      : options_(&options), schema_(&schema), by_name_(schema.by_name()), given_(schema.columns.size()) {
    take_targets();
    take_flags();
    take_group();
    take_earlier_roles();
    take_types(sample.source().parts());
    take_written_lists(sample);
    take_shares();
  }

  RoleOrigin origin(std::size_t c) const { return given_[c].origin; }

 private:
  struct Given {
    RoleOrigin origin = RoleOrigin::none;
    std::string_view setting;  // that names the role, for messages
  };

  Column& assign(const std::string& name, Role role, Given given) {
    const auto found = by_name_.find(lower(name));
    const int c = found != by_name_.end() ? found->second : schema_->require(name, setting(given.setting));
    Column& column = schema_->columns[c];
    if (origin(c) != RoleOrigin::none && given_[c].setting != given.setting)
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
    if (targets.size() > 1 && targets[0].column.empty() && !targets[1].may_be_missing &&
        !has_usual_label(*schema_))
      targets.erase(targets.begin());
    for (TargetSpec& target : targets) {
      const std::string name = target.column.empty() ? default_label(*schema_) : target.column;
      target.column =
          assign(name, Role::target, {RoleOrigin::flag, target.may_be_missing ? "extra_labels" : "label"})
              .name;
    }
  }

  void take_flags() {
    if (!options_->weight.value_or("").empty())
      assign(*options_->weight, Role::weight, {RoleOrigin::flag, "weight"});
    if (!options_->time.value_or("").empty()) assign(*options_->time, Role::time, {RoleOrigin::flag, "time"});
    for (const auto& [name, format] : options_->time_formats) {
      if (!name.empty() && !same_name(name, options_->time.value_or("")))
        assign(name, Role::time, {RoleOrigin::flag, "time_format"});
    }
    for (const NamedRole& named : options_->roles) {
      for (const std::string& name : named.columns)
        assign(name, named.role, {RoleOrigin::flag, named.setting});
    }
    for (const auto& [name, separator] : options_->lists)
      assign(name, Role::list, {RoleOrigin::flag, separator == kBetweenWords ? "text" : "multi"})
          .list_separator = separator;
    for (const std::string& name : options_->ignore)
      assign(name, Role::ignored, {RoleOrigin::flag, "ignore"});
  }

  // No held-out or later row has the group of a training row, so it is no feature unless a flag says so.
  void take_group() {
    if (schema_->targets.empty() || schema_->targets.front().task != Task::ranking) return;
    TargetSpec& label = schema_->targets.front();
    if (label.group.empty() && !is_sparse(schema_->format) && schema_->find(kSparseGroup) < 0)
      refuse("`task ranking` needs `group_by`, the column whose rows are compared with each other");
    if (label.group.empty()) label.group = kSparseGroup;
    if (is_sparse(schema_->format)) return;
    const int c = schema_->require(label.group, setting("group_by"));
    if (origin(c) == RoleOrigin::none &&
        (options_->earlier == nullptr || options_->earlier->targets.front().group.empty()))
      assign(label.group, Role::ignored, {RoleOrigin::flag, "group_by"});
  }

  void take_earlier_roles() {
    if (options_->earlier == nullptr) return;
    for (const Column& before : options_->earlier->columns) {
      const auto found = by_name_.find(lower(before.name));
      if (found != by_name_.end() && origin(found->second) == RoleOrigin::none &&
          inherit_role(*options_, before, schema_->format, schema_->columns[found->second]))
        given_[found->second] = {RoleOrigin::earlier_model};
    }
  }

  // Any file's type counts, since one that holds only nulls or empty lists shows none. Floats make a vector.
  void take_types(const std::vector<Part>& parts) {
    const auto take = [&](std::vector<std::size_t> Part::* cells, Role role, std::string_view setting) {
      for (const Part& part : parts) {
        for (const std::size_t cell : part.*cells) {
          const auto found = by_name_.find(lower(part.names[cell]));
          if (found == by_name_.end() || origin(found->second) != RoleOrigin::none ||
              is_unnamed(found->first))
            continue;
          // The separator is a comma, so that the model can also score text with lists such as [1, 2].
          assign(found->first, role, {RoleOrigin::type, setting}).list_separator =
              role == Role::list ? ',' : 0;
        }
      }
    };
    take(&Part::vector_cells, Role::vector, "vector");
    take(&Part::list_cells, Role::list, "multi");
    take(&Part::category_cells, Role::categorical, "categorical");
  }

  void take_written_lists(const RowSample& sample) {
    if (schema_->format != FileFormat::csv) return;
    for (const auto& [c, written] : find_written_lists(sample, *schema_)) {
      Column& column = schema_->columns[c];
      if ((origin(c) == RoleOrigin::none && !is_unnamed(column.name)) ||
          (origin(c) == RoleOrigin::type && column.role == Role::list && written.holds_flags)) {
        assign(column.name, written.role, {RoleOrigin::type, written.role == Role::list ? "multi" : "vector"})
            .list_separator = written.separator;
      } else if (origin(c) == RoleOrigin::flag && column.role == Role::list && !column.has_words() &&
                 written.lacks(column.list_separator)) {
        refuse("`multi`: column {} holds lists such as {}, and never a {}; name their separator",
               quote(column.name), quote(written.example), quote({&column.list_separator, 1}));
      }
    }
  }

  // Both columns of a share hold ids, whatever they were to an earlier model.
  void take_shares() {
    for (const auto& [name, owner] : options_->shares) {
      for (const std::string& each : {name, owner}) {
        const int c = schema_->require(each, setting("share"));
        Role& role = schema_->columns[c].role;
        if (role == Role::list) continue;
        if (origin(c) == RoleOrigin::none || origin(c) == RoleOrigin::earlier_model) {
          given_[c] = {RoleOrigin::flag, "share"};
          role = Role::categorical;
          schema_->columns[c].time.reset();
        }
        if (role != Role::categorical)
          refuse("`share`: column {} holds no ids, since it is named by {}", quote(each),
                 setting(given_[c].setting));
      }
    }
  }

  const ColumnOptions* options_;
  DataSchema* schema_;
  std::unordered_map<std::string, int> by_name_;
  std::vector<Given> given_;  // by column
};

}  // namespace

std::vector<std::string> ColumnOptions::named() const {
  std::vector<std::string> all = ignore;
  for (const TargetSpec& target : targets) all.push_back(target.column);
  if (weight) all.push_back(*weight);
  if (time) all.push_back(*time);
  for (const auto& format : time_formats) all.push_back(format.first);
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

std::vector<RoleOrigin> apply_options(const ColumnOptions& given, const RowSample& sample,
                                      DataSchema& schema) {
  const ColumnOptions options = with_inherited_options(given, schema);
  const RoleAssigner roles(options, sample, schema);
  apply_shares(options.shares, schema);
  cut_lists(options.keep_last, schema);
  std::vector<RoleOrigin> origins(schema.columns.size());
  for (std::size_t c = 0; c < origins.size(); ++c) origins[c] = roles.origin(c);
  return origins;
}

}  // namespace shardgrad::detail
