#include "shardgrad/apps/ctr/schema.h"

#include <unordered_set>

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::ctr {
namespace {

std::vector<std::string> beside_dense_inputs(const detail::Inputs& inputs,
                                             int detail::Inputs::Slots::* field) {
  std::vector<std::string> names;
  for (const detail::Inputs::Slots& slots : inputs.slots) {
    if (slots.dense >= 0 && slots.*field >= 0) names.push_back(inputs.fields[slots.*field]);
  }
  std::ranges::sort(names, detail::natural_less);
  return names;
}

// Colons join the fields of a cross, but may also stand in their names, as in RecBole's user_id:token.
std::vector<std::string> fields_in(const std::string& cross, const detail::Features& features) {
  const auto is_field = [&](const std::string& name) { return features.find_field(name).has_value(); };
  const std::vector<std::string> pieces = detail::split(cross, ':');
  if (std::ranges::all_of(pieces, is_field)) return pieces;
  std::vector<std::string> names;
  for (auto first = pieces.begin(); first != pieces.end();) {
    auto last = pieces.end();
    while (last > first + 1 && !is_field(detail::joined({first, last}, ":"))) --last;
    names.push_back(detail::joined({first, last}, ":"));
    first = last;
  }
  return names;
}

// A cross of one field is that field.
detail::Field crossed(const std::vector<std::string>& names, const detail::Features& features,
                      std::string_view given_by) {
  detail::Field cross;
  for (const std::string& name : names) {
    const detail::Field part = features.field(name, detail::setting(given_by));
    if (names.size() == 1) return part;
    if (given_by == "cross" && !features.can_be_crossed(part))
      detail::refuse("`cross`: '{}' is a list, and only single-valued fields can be crossed", name);
    cross.name += (cross.name.empty() ? "" : ":") + part.name;
    cross.sources.push_back(part.sources[0]);
  }
  cross.owner = cross.name;
  return cross;
}

}  // namespace

std::vector<std::string> Fields::names() const {
  std::vector<std::string> all;
  all.reserve(fields_.size());
  for (const detail::Field& field : fields_) all.push_back(field.name);
  return all;
}

Fields& Fields::operator+=(const Fields& others) {
  fields_.insert(fields_.end(), others.fields_.begin(), others.fields_.end());
  return *this;
}

Fields Fields::operator+(const Fields& others) const { return Fields(*this) += others; }

Fields Fields::operator-(const Fields& others) const {
  Fields rest = *this;
  const std::vector<std::string> names = others.names();
  const std::unordered_set<std::string> left_out(names.begin(), names.end());
  std::erase_if(rest.fields_, [&](const detail::Field& field) { return left_out.contains(field.name); });
  return rest;
}

const std::vector<std::string>& Schema::numeric_names() const { return features_->inputs.dense; }
Fields Schema::categorical() const { return single_valued() + lists(); }
Fields Schema::single_valued() const { return fields(features_->inputs.fields); }
Fields Schema::lists() const { return fields(features_->inputs.lists); }

Fields Schema::fields(const std::vector<std::string>& names) const {
  std::vector<detail::Field> chosen;
  chosen.reserve(names.size());
  for (const std::string& name : names) chosen.push_back(features_->field(name, "the model"));
  return {features_, std::move(chosen)};
}

Fields Schema::cross(const std::vector<std::string>& names) const {
  if (names.size() < 2) detail::refuse("`cross`: a cross needs two or more fields, as in user:item");
  return {features_, {crossed(names, *features_, "cross")}};
}

std::vector<Schema::History> Schema::histories() const {
  const detail::DataSchema& data = features_->data;
  const Fields singles = single_valued();
  std::map<std::string, History> by_first_list;
  const Fields all_lists = lists();
  for (const detail::Field& list : all_lists.fields_) {
    auto candidate = std::ranges::find(singles.fields_, list.owner, &detail::Field::name);
    if (candidate == singles.fields_.end())
      candidate = std::ranges::find(singles.fields_, list.owner, &detail::Field::owner);
    if (candidate == singles.fields_.end()) continue;
    const detail::Column& column = data.columns[data.find(list.name)];
    const std::string first = column.lines_up_with.empty() ? list.name : detail::lower(column.lines_up_with);
    History& history =
        by_first_list.try_emplace(first, History{fields({}), fields({}), column.keep_last}).first->second;
    history.lists.fields_.push_back(list);
    history.candidates.fields_.push_back(*candidate);
  }
  if (by_first_list.empty())
    detail::refuse(
        "this model needs a list that holds the ids of a single-valued column; name them as in `multi "
        "history=|` and `share history=item`");
  std::vector<History> all;
  for (const auto& [first, history] : by_first_list) all.push_back(history);
  return all;
}

Index Schema::output_width(std::size_t target) const { return features_->data.targets.at(target).width(); }

double Schema::base_output(std::size_t target) const { return features_->start.base_outputs.at(target); }

std::vector<float> Schema::numeric_quantiles(Index input) const {
  const auto found = features_->columns_by_name.find(numeric_names().at(input));
  if (found == features_->columns_by_name.end()) return {};
  const detail::Column& column = features_->data.columns[found->second];
  std::vector<float> quantiles;
  for (const float boundary : column.boundaries)
    quantiles.push_back((detail::signed_log(boundary) - column.centre) * column.scale);
  return quantiles;
}

Fields Schema::buckets() const {
  return fields(beside_dense_inputs(features_->inputs, &detail::Inputs::Slots::bucket));
}

Fields Schema::whole_numbers() const {
  return fields(beside_dense_inputs(features_->inputs, &detail::Inputs::Slots::id));
}

Fields Schema::calendar() const {
  std::vector<std::string> names;
  for (const detail::Inputs::Slots& slots : features_->inputs.slots) {
    for (int p = 0; p < slots.calendar_count; ++p)
      names.push_back(features_->inputs.fields[slots.calendar + p]);
  }
  std::ranges::stable_sort(names, detail::natural_less);
  return fields(names);
}

std::vector<Target> Schema::targets() const {
  std::vector<Target> all;
  for (const detail::TargetSpec& target : features_->data.targets)
    all.push_back({target.column, target.task});
  return all;
}

Fields Schema::crosses() const {
  features_->crosses_used = true;
  Fields all = fields({});
  for (const std::string& names : features_->crosses) all = all + cross(fields_in(names, *features_));
  return all;
}

Fields Schema::statistics() const {
  Fields all = fields({});
  for (const std::string& names : features_->statistic_names()) {
    const Fields one(features_, {crossed(fields_in(names, *features_), *features_, "statistics")});
    all += one - all;
  }
  return all;
}

}  // namespace shardgrad::ctr
