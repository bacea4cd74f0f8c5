#include "shardgrad/apps/ctr/block.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr {

Index Block::size() const { return data_->examples.size; }
const Tensor& Block::numeric() const { return data_->examples.dense; }
const Tensor& Block::labels() const { return data_->examples.targets.front(); }
Random Block::random() const { return data_->random; }

Tensor Block::keys(std::string_view field) const {
  const detail::Field found = data_->features->field(field, "Block::keys");
  if (found.list >= 0) fail<InputError>("field '{}' is a list, not single-valued", field);
  return slice(data_->examples.keys, 1, found.sources[0], found.sources[0] + 1).value().reshaped({size()});
}

Ragged Block::list(std::string_view field) const {
  const detail::Field found = data_->features->field(field, "Block::list");
  if (found.list < 0) detail::refuse("field '{}' is not a list; pass `multi {}=SEPARATOR`", field, field);
  return detail::select_bags(data_->examples, {found.list}).bags;
}

const Tensor& Block::target(std::string_view column) const {
  const std::vector<detail::TargetSpec>& targets = data_->features->data.targets;
  for (std::size_t t = 0; t < targets.size(); ++t) {
    if (detail::same_name(targets[t].column, column)) return data_->examples.targets[t];
  }
  fail("column '{}' is not a target; list it in the model's targets()", column);
}

}  // namespace shardgrad::ctr
