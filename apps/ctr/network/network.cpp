#include "shardgrad/apps/ctr/network/network.h"

#include <set>
#include "shardgrad/apps/ctr/network/unknown_ids.h"
#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {
namespace {

// One row of zeros and empty lists.
Examples blank_example(const Features& features) {
  Examples blank{.size = 1,
                 .dense = Tensor::zeros({1, std::ssize(features.inputs.dense)}),
                 .keys = Tensor::zeros({1, std::ssize(features.inputs.fields)}, DType::int64),
                 .lists = Ragged::of(std::vector<std::vector<Index>>(features.inputs.lists.size())),
                 .list_weights = Tensor::zeros({0})};
  blank.targets.assign(features.data.targets.size(), Tensor::zeros({1, 1}));
  return blank;
}

// The model learns a standardised target, and gets the gradient of that loss, so that one rate suits prices
// and ratings alike.
Var in_units_of(const Column& target, const Var& standardised) {
  if (target.centre == 0 && target.scale == 1) return standardised;
  return record("to_target_units", (stop_gradient(standardised) / target.scale + target.centre).value(),
                {standardised}, [scale = target.scale](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, (Var(upstream) * scale).value());
                });
}

std::string hash_of_ops(const std::vector<GraphNode>& graph) {
  std::string ops;
  for (const GraphNode& node : graph) ops += node.op + " ";
  return fmt::format("{} {:016x}", SHARDGRAD_VERSION, hash_text(ops));
}

void require_one_each(std::string_view what, const Var& values, Index examples) {
  if (values.defined() && values.value().size() == examples) return;
  fail("{} has shape {}, but must hold one value for each of the block's {} examples", what,
       to_string(values.shape()), examples);
}

void require_finite(const BatchOutputs& outputs, const Communicator& world) {
  Index bad = 0;
  for (const std::vector<Tensor>& block : outputs) {
    for (const Tensor& output : block)
      bad += std::ranges::count_if(output.span<float>(), [](float value) { return !std::isfinite(value); });
  }
  if (world.sum(bad) > 0) fail<NonFiniteError>("the model's output is not finite for some rows");
}

}  // namespace

Network::Network(BuiltModel model)
    : features_(std::move(model.features)),
      model_(std::move(model.functions)),
      precision_(model.precision),
      step_(features_->store, precision_) {
  probe();
  check_targets_and_metrics();
}

Network::Network(const Network& other)
    : features_(other.features_),
      model_(other.model_),
      precision_(other.precision_),
      step_(store(), precision_),
      outputs_(other.outputs_),
      is_for_scoring_(true) {}

void Network::check_targets_and_metrics() {
  const std::vector<TargetSpec>& targets = features_->data.targets;
  for (int t = 1; t < std::ssize(targets); ++t) {
    if (targets[t].may_be_missing && !model_.loss &&
        std::ranges::count(outputs_, t, &OutputInfo::target) == 0)
      refuse("`extra_labels`: the model has no output called {}", quote(targets[t].column));
  }
  std::set<std::pair<std::string, std::string>> seen;
  for (CustomMetric& metric : model_.hooks.metrics) {
    if (metric.output.empty()) metric.output = outputs_[label_output()].name;
    const auto output = std::ranges::find(outputs_, metric.output, &OutputInfo::name);
    if (output == outputs_.end() || output->target < 0)
      fail("metric '{}': the model has no output '{}' with a target", metric.name, metric.output);
    const bool is_taken = is_one_of(metric.name, {"", "auc", "group_auc", "loss", "logloss", "mse", "rmse",
                                                  "calibration", "calibration_curve", "examples", "outputs"});
    if (is_taken || !seen.emplace(metric.output, metric.name).second || !metric.compute)
      fail("metric '{}' needs a function, and a name that no other metric has", metric.name);
  }
}

// Runs one blank example, so that every rank knows the outputs, even one that never gets a row.
void Network::probe() {
  const BatchShape one_for_each_rank{.blocks = store().communicator().size(), .block_size = 1};
  const Batch batch = prepare(one_for_each_rank, [&](Index /*block*/) { return blank_example(*features_); });
  graph_ = step_
               .evaluate(batch,
                         [&](const BlockData& data) {
                           const Tape tape{Random()};
                           const Block block(data);
                           const Outputs outputs = model_.forward(block);
                           if (outputs.empty()) fail("the model has no output");
                           for (const Output& output : outputs) {
                             require_one_each(fmt::format("output '{}'", output.name), output.value, 1);
                             outputs_.push_back(match_target(output.name));
                           }
                           fingerprint_ = hash_of_ops(tape.graph());
                           loss(block, outputs);
                           has_dropout_ = TapeAccess::has_drawn(tape);
                           return tape.graph();
                         })
               .front();
  // The first extent of an op's result is nearly always the block's size.
  for (GraphNode& node : graph_) {
    if (node.name.empty() && node.shape.rank() > 0 && node.shape[0] == 1)
      node.shape = node.shape.with(0, Shape::kUnknown);
  }
}

std::vector<std::string> Network::ignored_settings() const {
  std::vector<std::string> names;
  if (!model_.takes_settings) names.emplace_back("hidden");
  if (!model_.takes_settings && !features_->dim_used) names.emplace_back("dim");
  if (!has_dropout_) names.emplace_back("dropout");
  return names;
}

// By name; failing that, the first output is for the label.
Network::OutputInfo Network::match_target(const std::string& output) const {
  const std::vector<TargetSpec>& targets = features_->data.targets;
  for (int t = 0; t < std::ssize(targets); ++t) {
    if (same_name(targets[t].column, output)) return {output, t, targets[t].task};
  }
  return outputs_.empty() ? OutputInfo{output, 0, targets.front().task}
                          : OutputInfo{output, -1, Task::regression};
}

std::size_t Network::label_output() const {
  const auto found = std::ranges::find(outputs_, 0, &OutputInfo::target);
  if (found == outputs_.end())
    fail<InputError>("the model has no output for its label {}",
                     quote(features_->data.targets.front().column));
  return found - outputs_.begin();
}

BlockData Network::declared(Examples examples, Index step, Index block,
                            const Declaration& declaration) const {
  BlockData data = declared_block(*features_, std::move(examples), step_.random(step, block), declaration);
  if (data.size() > 0 && model_.declare) model_.declare(Block(data), declaration);
  return data;
}

Batch Network::prepare(const BatchShape& shape, const std::function<Examples(Index)>& examples_of) {
  return step_.prepare(shape, [&](Index block, const Declaration& declaration) {
    return declared(examples_of(block), store().step(), block, declaration);
  });
}

Batch Network::prepare_next(const BatchShape& shape, std::function<Examples(Index)> examples_of) {
  return step_.prepare_later(shape, [this, examples_of = std::move(examples_of), step = store().step() + 1](
                                        Index block, const Declaration& declaration) {
    return declared(examples_of(block), step, block, declaration);
  });
}

Outputs Network::forward(const Block& block) const {
  Outputs outputs = model_.forward(block);
  if (outputs.size() != outputs_.size())
    fail("the model gave {} outputs, and {} before", outputs.size(), outputs_.size());
  const DataSchema& schema = features_->data;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    require_one_each("an output", outputs[i].value, block.size());
    if (model_.loss || outputs_[i].target < 0 || outputs_[i].task != Task::regression) continue;
    outputs[i].value =
        in_units_of(schema.columns[schema.find(schema.targets[outputs_[i].target].column)], outputs[i].value);
  }
  return outputs;
}

Var Network::usual_loss(const Block& block, const Outputs& outputs) const {
  Var losses;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs_[i].target < 0) continue;
    const Var& values = outputs[i].value;
    const Var column = values.shape().rank() == 2 ? values : reshape(values, {block.size(), 1});
    const TargetSpec& target = features_->data.targets[outputs_[i].target];
    const Tensor& targets = block.data().filled_targets[outputs_[i].target];
    const bool is_weighted = target.may_be_missing || features_->task_weights[outputs_[i].target] != 1;
    const Tensor weights = is_weighted ? block.task_weights(target.column) : Tensor();
    const Var term = outputs_[i].task == Task::binary ? sigmoid_cross_entropy(column, targets, weights)
                                                      : squared_error(column, targets, weights);
    losses = losses.defined() ? losses + term : term;
  }
  return losses;
}

Var Network::loss(const Block& block, const Outputs& outputs) const {
  const Var losses = model_.loss ? model_.loss(block, outputs) : usual_loss(block, outputs);
  require_one_each("the loss", losses, block.size());
  const Tensor& weights = block.data().examples.weights;
  Var weighted = weights.defined() ? losses * weights.cast(losses.dtype()).reshaped(losses.shape()) : losses;
  if (!model_.hooks.penalty) return weighted;
  const Var penalty = model_.hooks.penalty();
  if (penalty.value().size() != 1)
    fail("the penalty has shape {}, but must be one number", to_string(penalty.shape()));
  return weighted + reshape(penalty, {});
}

StepResult Network::train(const Batch& batch, Optimizer& optimizer, const Ballot& ballot) {
  return step_.train(
      batch, optimizer,
      [&](const BlockData& data) {
        const Block block(data);
        return loss(block, forward(block));
      },
      ballot);
}

BatchOutputs Network::evaluate(const Batch& batch, UnknownIds* unknown) {
  std::vector<UnknownIds> counts(batch.blocks().size());
  BatchOutputs outputs = step_.evaluate(batch, [&](const BlockData& data) {
    if (unknown != nullptr) counts[&data - batch.blocks().data()] = count_unknown_ids(data);
    std::vector<Tensor> values;
    for (const Output& output : forward(Block(data)))
      values.push_back(output.value.value().cast(DType::float32).reshaped({-1}));
    return values;
  });
  if (unknown != nullptr) {
    for (const UnknownIds& some : counts)
      *unknown = {unknown->ids + some.ids, unknown->unknown + some.unknown};
  }
  if (is_for_scoring_) require_finite(outputs, store().communicator());
  return outputs;
}

std::vector<double> Network::block_losses(const Batch& batch) {
  return step_.evaluate(batch, [&](const BlockData& data) {
    const Block block(data);
    return sum(loss(block, forward(block))).value().item();
  });
}

float score_of(Task task, float output) { return task == Task::binary ? logistic(output) : output; }

}  // namespace shardgrad::ctr::detail
