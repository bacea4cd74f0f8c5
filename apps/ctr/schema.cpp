#include "shardgrad/apps/ctr/schema.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr {
namespace {

// Colons join the fields of a cross, but may also stand in their names, as in RecBole's user_id:token.
std::vector<std::string> fields_in(const std::string& cross, const detail::Inputs& inputs) {
  const auto is_field = [&](const std::string& name) {
    return std::ranges::count(inputs.fields, detail::lower(name)) +
               std::ranges::count(inputs.lists, detail::lower(name)) +
               std::ranges::count(inputs.fields, detail::lower(name) + "#bucket") >
           0;
  };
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

}  // namespace

std::vector<std::string> Fields::names() const {
  std::vector<std::string> all;
  all.reserve(fields_.size());
  for (const detail::Field& field : fields_) all.push_back(field.name);
  return all;
}

Fields Fields::operator+(const Fields& others) const {
  Fields both = *this;
  both.fields_.insert(both.fields_.end(), others.fields_.begin(), others.fields_.end());
  return both;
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
  detail::Field crossed;
  for (const std::string& name : names) {
    const detail::Field part = features_->field(name, detail::setting("cross"));
    if (part.list >= 0)
      detail::refuse("`cross`: '{}' is a list, and only single-valued fields can be crossed", name);
    crossed.name += (crossed.name.empty() ? "" : ":") + part.name;
    crossed.sources.push_back(part.sources[0]);
  }
  return {features_, {crossed}};
}

Fields Schema::crosses() const {
  features_->crosses_used = true;
  Fields all = fields({});
  for (const std::string& names : features_->crosses) all = all + cross(fields_in(names, features_->inputs));
  return all;
}

}  // namespace shardgrad::ctr
