#include "shardgrad/apps/ctr/network/network.h"

#include <set>
#include "shardgrad/apps/ctr/network/unknown_ids.h"
#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/autograd/trace.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/elementwise.h"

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
Var in_units_of(const Column& target, const Var& standardised, bool has_true_gradient) {
  if (target.centre == 0 && target.scale == 1) return standardised;
  if (has_true_gradient) return standardised / target.scale + target.centre;
  return record("to_target_units", (stop_gradient(standardised) / target.scale + target.centre).value(),
                {standardised}, [scale = target.scale](const Tensor& upstream, const InputGradients& inputs) {
                  inputs.add(0, (Var(upstream) * scale).value());
                });
}

Var usual_loss_of(Task task, const Var& outputs, const Tensor& targets, const Tensor& weights,
                  const Block& block) {
  if (task == Task::binary) return sigmoid_cross_entropy(outputs, targets, weights);
  if (task == Task::regression) return squared_error(outputs, targets, weights);
  const Var losses = reshape(task == Task::ranking
                                 ? listwise_loss(outputs, targets, block.groups())
                                 : softmax_cross_entropy(outputs, targets.cast(DType::int64).reshaped({-1})),
                             {-1, 1});
  return weights.defined() ? losses * weights : losses;
}

std::string hash_of_ops(const std::vector<GraphNode>& graph) {
  std::string ops;
  for (const GraphNode& node : graph) ops += node.op + " ";
  return fmt::format("{} {:016x}", SHARDGRAD_VERSION, hash_text(ops));
}

void require_each(std::string_view what, const Var& values, Index examples, Index width = 1) {
  if (values.defined() && values.value().size() == examples * width &&
      (width == 1 || values.shape()[0] == examples))
    return;
  fail("{} has shape {}, but must hold {} for each of the block's {} examples", what,
       to_string(values.shape()), width == 1 ? "one value" : fmt::format("a row of {} values", width),
       examples);
}

Tensor as_rows(const Var& values, Index rows) {
  return values.value().cast(DType::float32).reshaped({rows, -1});
}

std::size_t place_of(const BlockData& data, const Batch& batch) { return &data - batch.blocks().data(); }

}  // namespace

Network::Network(BuiltModel model, std::optional<Training> training)
    : features_(std::move(model.features)),
      model_(std::move(model.functions)),
      precision_(model.precision),
      training_(training),
      step_(features_->store, precision_) {
  probe();
  check_targets_and_metrics();
}

Network::Network(const Network& other)
    : features_(other.features_),
      model_(other.model_),
      precision_(other.precision_),
      step_(store(), precision_),
      outputs_(other.outputs_) {}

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
    const bool is_taken =
        is_one_of(metric.name, {"", "auc", "group_auc", "loss", "logloss", "mse", "rmse", "calibration",
                                "calibration_curve", "examples", "outputs", "lower_is_better"});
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
                           const Outputs outputs = model_.forward(Block(data));
                           if (outputs.empty()) fail("the model has no output");
                           for (const Output& output : outputs) outputs_.push_back(match_target(output));
                           fingerprint_ = hash_of_ops(tape.graph());
                           if (training_) probe_loss(data, outputs);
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

void Network::probe_loss(BlockData data, const Outputs& outputs) const {
  if (features_->data.targets.front().task == Task::ranking) data.examples.group_splits = {0, 1};
  if (const Network* teacher = training_.value().teacher) {
    for (const OutputInfo& output : teacher->outputs())
      data.taught.push_back(Tensor::zeros({1, output.width}));
  }
  weighted(data, example_losses(data, outputs, {}));
  if (!data.taught.empty() && !data.has_asked_teacher)
    refuse("`teacher`: the model has no loss that reads Block::teacher");
}

std::vector<std::string> Network::ignored_settings() const {
  std::vector<std::string> names;
  if (!model_.takes_settings) names.emplace_back("hidden");
  if (!model_.takes_settings && !features_->dim_used) names.emplace_back("dim");
  if (!has_dropout_) names.emplace_back("dropout");
  return names;
}

// By name; failing that, the first output is for the label.
Network::OutputInfo Network::match_target(const Output& output) const {
  const std::vector<TargetSpec>& targets = features_->data.targets;
  const Index width = output.value.defined() ? output.value.value().size() : 0;
  if (width == 0) fail("output '{}' has no values", output.name);
  auto target = std::ranges::find_if(targets, std::bind_front(same_name, output.name), &TargetSpec::column);
  if (target == targets.end() && outputs_.empty()) target = targets.begin();
  if (target == targets.end()) return {output.name, -1, Task::other, width};
  if (width != target->width() && !model_.loss)
    fail(
        "output '{}' has shape {} for one example, but must hold {} for each, as schema.output_width() says, "
        "unless the model has a loss of its own",
        output.name, to_string(output.value.shape()),
        target->width() == 1 ? "one value" : fmt::format("{} values", target->width()));
  return {output.name, static_cast<int>(target - targets.begin()),
          width == target->width() ? target->task : Task::other, width};
}

std::vector<std::string> Network::score_names() const {
  std::vector<std::string> names;
  for (const auto& [name, target, task, width] : outputs_) {
    for (Index i = 0; i < width; ++i) {
      const std::string part =
          task == Task::multiclass ? features_->data.targets[target].classes[i] : std::to_string(i);
      names.push_back(width == 1                                         ? name
                      : task == Task::multiclass && outputs_.size() == 1 ? part
                                                                         : name + "." + part);
    }
  }
  return names;
}

Task Network::task_for(std::string_view what) const {
  const OutputInfo& label = outputs_[label_output()];
  if (label.task == Task::other)
    fail<InputError>("{} needs an output that a built-in loss can judge, but {} has {} values for each row",
                     what, quote(label.name), label.width);
  return label.task;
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

Batch Network::prepare(const BatchShape& shape, const std::function<Examples(Index)>& examples_of,
                       Index blocks_before) {
  return step_.prepare(shape, [&](Index block, const Declaration& declaration) {
    return declared(examples_of(block), store().step(), blocks_before + block, declaration);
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
    require_each("an output", outputs[i].value, block.size(), outputs_[i].width);
    if (model_.loss || outputs_[i].target < 0 || outputs_[i].task != Task::regression) continue;
    outputs[i].value = in_units_of(schema.columns[schema.find(schema.targets[outputs_[i].target].column)],
                                   outputs[i].value, is_checked_);
  }
  return outputs;
}

Var Network::usual_loss(const Block& block, const Outputs& outputs) const {
  Var losses;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs_[i].target < 0) continue;
    const Var& values = outputs[i].value;
    const Var column = values.shape().rank() == 2 ? values : reshape(values, {block.size(), -1});
    const TargetSpec& target = features_->data.targets[outputs_[i].target];
    const Tensor& targets = block.data().filled_targets[outputs_[i].target];
    const bool is_weighted = target.may_be_missing || features_->task_weights[outputs_[i].target] != 1;
    const Tensor weights = is_weighted ? block.task_weights(target.column) : Tensor();
    const Var term = usual_loss_of(outputs_[i].task, column, targets, weights, block);
    losses = losses.defined() ? losses + term : term;
  }
  return losses;
}

Var Network::example_losses(const BlockData& data, const Outputs& outputs,
                            const std::vector<Tensor>& taught) const {
  if (!taught.empty()) {
    BlockData with_teacher = data;
    with_teacher.taught = taught;
    return example_losses(with_teacher, outputs, {});
  }
  const LayerScope layer("loss");
  const Var losses = model_.loss ? model_.loss(Block(data), outputs) : usual_loss(Block(data), outputs);
  require_each("the loss", losses, data.size());
  return losses;
}

Var Network::loss(const BlockData& data, const std::vector<Tensor>& taught) const {
  return weighted(data, example_losses(data, forward(Block(data)), taught));
}

Var Network::weighted(const BlockData& data, const Var& losses) const {
  const Tensor& weights = data.examples.weights;
  Var weighted = weights.defined() ? losses * weights.cast(losses.dtype()).reshaped(losses.shape()) : losses;
  if (!model_.hooks.penalty) return weighted;
  const Var penalty = model_.hooks.penalty();
  if (penalty.value().size() != 1)
    fail("the penalty has shape {}, but must be one number", to_string(penalty.shape()));
  return weighted + reshape(penalty, {});
}

BatchOutputs Network::ask_teacher(const Batch& batch) const {
  if (!training_ || training_->teacher == nullptr) return BatchOutputs(batch.blocks().size());
  return training_->teacher->evaluate(training_->teacher->prepare(batch.shape(), [&](Index block) {
    const Examples& examples = batch.blocks()[block - batch.first_block()].examples;
    return examples.twin ? *examples.twin : Examples();
  }));
}

StepResult Network::train(const Batch& batch, Optimizer& optimizer, const Ballot& ballot) {
  const BatchOutputs taught = ask_teacher(batch);
  return step_.train(
      batch, optimizer, [&](const BlockData& data) { return loss(data, taught[place_of(data, batch)]); },
      ballot);
}

void Network::fail_with_cause(const BlockData& data, std::size_t output) const {
  const Trace trace(Trace::Of::values);
  const std::string cause = trace.cause(forward(Block(data))[output].value.value());
  fail<NonFiniteError>("the model's output is not finite for some rows{}{}", cause.empty() ? "" : ": ",
                       cause);
}

BatchOutputs Network::evaluate(const Batch& batch, UnknownIds* unknown) {
  std::vector<UnknownIds> counts(batch.blocks().size());
  const BatchOutputs taught = ask_teacher(batch);
  BatchOutputs all = step_.evaluate(batch, [&](const BlockData& data) {
    if (unknown != nullptr) counts[place_of(data, batch)] = count_unknown_ids(data);
    const Outputs outputs = forward(Block(data));
    std::vector<Tensor> values;
    for (const Output& output : outputs) {
      if (const Tensor& rows = values.emplace_back(as_rows(output.value, data.size()));
          !all_finite(rows.data<float>(), rows.size()))
        fail_with_cause(data, values.size() - 1);
    }
    if (is_judged_by_own_loss())
      values.push_back(as_rows(example_losses(data, outputs, taught[place_of(data, batch)]), data.size()));
    return values;
  });
  if (unknown != nullptr) {
    for (const UnknownIds& some : counts)
      *unknown = {unknown->ids + some.ids, unknown->unknown + some.unknown};
  }
  return all;
}

std::vector<double> Network::block_losses(const Batch& batch) {
  const BatchOutputs taught = ask_teacher(batch);
  return step_.evaluate(batch, [&](const BlockData& data) {
    return sum(loss(data, taught[place_of(data, batch)])).value().item();
  });
}

std::function<Var()> Network::losses_to_check(const Batch& batch) {
  is_checked_ = true;
  return [this, batch, taught = ask_teacher(batch)] { return loss(batch.blocks().front(), taught.front()); };
}

void append_scores_of(Task task, const Tensor& output, Index row, std::vector<float>& scores) {
  const std::span<const float> values =
      output.span<float>().subspan(row * output.shape()[1], output.shape()[1]);
  if (task != Task::multiclass) {
    for (const float value : values) scores.push_back(task == Task::binary ? logistic(value) : value);
    return;
  }
  const double log_total = class_loss(values, 0) + values[0];
  for (const float logit : values) scores.push_back(static_cast<float>(std::exp(logit - log_total)));
}

}  // namespace shardgrad::ctr::detail
