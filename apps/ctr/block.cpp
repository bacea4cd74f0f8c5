#include "shardgrad/apps/ctr/block.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr {
namespace {

std::size_t target_number(const detail::BlockData& data, std::string_view column) {
  const std::vector<detail::TargetSpec>& targets = data.features->data.targets;
  for (std::size_t t = 0; t < targets.size(); ++t) {
    if (detail::same_name(targets[t].column, column)) return t;
  }
  fail("column '{}' is not a target; list it in the model's targets()", column);
}

}  // namespace

Block::Block() {
  static const detail::BlockData kEmpty;
  data_ = &kEmpty;
}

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
  return data_->filled_targets[target_number(*data_, column)];
}

Tensor Block::task_weights(std::string_view column) const {
  const std::size_t number = target_number(*data_, column);
  const Var values = data_->examples.targets[number];
  return (equal(values, values) * data_->features->task_weights[number]).value();
}

const std::vector<Index>& Block::groups() const {
  if (data_->examples.group_splits.empty())
    detail::refuse("a block has groups only in a loss, and only with `task ranking`");
  return data_->examples.group_splits;
}

const Tensor& Block::teacher(std::size_t output) const {
  if (data_->taught.empty())
    detail::refuse("a block has a teacher's outputs only in a loss, and only with `teacher`");
  if (output >= data_->taught.size()) fail("the teacher has only {} output(s)", data_->taught.size());
  data_->has_asked_teacher = true;
  return data_->taught[output];
}

Tensor Block::weights() const {
  return data_->examples.weights.defined() ? data_->examples.weights : Tensor::full({size(), 1}, 1);
}

Tensor Block::numeric(std::string_view column) const {
  const detail::Features& features = *data_->features;
  const detail::Inputs::Slots& slots = features.inputs.slots[features.data.require(column, "Block::numeric")];
  if (slots.dense < 0)
    detail::refuse("column '{}' is no dense input; name it with `numeric` or `vector`", column);
  return slice(numeric(), 1, slots.dense, slots.dense + slots.dense_count).value();
}

}  // namespace shardgrad::ctr
