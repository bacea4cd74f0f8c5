#include "shardgrad/apps/ctr/network/network.h"

#include <numeric>

#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/optim/step/updater.h"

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

void require_one_each(std::string_view what, const Var& values, Index examples) {
  if (values.defined() && values.value().size() == examples) return;
  fail("{} has shape {}, but must hold one value for each of the block's {} examples", what,
       to_string(values.shape()), examples);
}

}  // namespace

Network::Network(const ModelType& type, const TrainFlags& flags, const DataSchema& schema,
                 const VectorWidths& widths, const Communicator& communicator)
    : features_(std::make_shared<Features>(
          schema, VariableStore(communicator, {.seed = static_cast<std::uint64_t>(flags.seed)}))) {
  Features& features = *features_;
  features.dim = flags.network.dim;
  features.rows = flags.tables == "sharded" ? flags.rows : 0;
  features.partitions = flags.partitions > 0 ? flags.partitions : communicator.size();
  features.crosses = flags.cross;
  for (const auto& [field, width] : widths)
    features.pretrained[features.field(field, "--init-embedding").name].width = width;
  for (const std::string& field : flags.freeze) {
    const auto vectors = features.pretrained.find(features.field(field, "--freeze").name);
    if (vectors == features.pretrained.end())
      fail<InputError>("--freeze: field {} has no pretrained vectors; give --init-embedding {}=FILE",
                       quote(field), field);
    vectors->second.frozen = true;
  }
  model_ = type.make(features.store, Schema(features_), flags.network);
  if (!features.crosses.empty() && !features.crosses_used)
    fail<InputError>("--cross: this model does not use schema.crosses()");
  for (const auto& [field, vectors] : features.pretrained) {
    if (!vectors.table)
      fail<InputError>("--init-embedding: this model has no Embedding of field {}", quote(field));
  }
  probe();
}

// Runs one blank example, so that every rank knows the outputs, even one that never gets a row.
void Network::probe() {
  const Communicator& communicator = store().communicator();
  read(communicator.size(), [&](Index) { return blank_example(*features_); });
  set_.pull(Access::read);
  on_blocks([&](Index b) {
    const Tape tape{Random()};
    const Block block(blocks_[b]);
    const Outputs outputs = model_.forward(block);
    if (outputs.empty()) fail("the model has no output");
    const std::vector<TargetSpec>& targets = features_->data.targets;
    for (const Output& output : outputs) {
      require_one_each(fmt::format("output '{}'", output.name), output.value, 1);
      const auto named = std::ranges::find_if(
          targets, [&](const TargetSpec& target) { return same_name(target.column, output.name); });
      const int target = named != targets.end() ? static_cast<int>(named - targets.begin())
                         : outputs_.empty()     ? 0
                                                : -1;
      outputs_.push_back({output.name, target, target < 0 ? Task::regression : targets[target].task});
    }
    loss(block, outputs);
    graph_ = tape.graph();
    // The first extent of an op's result is nearly always the block's size.
    for (GraphNode& node : graph_) {
      if (node.name.empty() && node.shape.rank() > 0 && node.shape[0] == 1)
        node.shape = node.shape.with(0, Shape::kUnknown);
    }
  });
}

RecordRange Network::share_of(Index blocks) const {
  const Communicator& communicator = store().communicator();
  return {first_block(communicator.rank(), communicator.size(), blocks),
          first_block(communicator.rank() + 1, communicator.size(), blocks)};
}

void Network::read(Index blocks, const std::function<Examples(Index)>& source) {
  const PhaseTimer timer(Phase::read);
  const RecordRange mine = share_of(blocks);
  all_blocks_ = blocks;
  blocks_.resize(mine.end - mine.begin);
  set_.begin(distributed_tables(store()), std::ssize(blocks_));
  const Random random = store().state()->context->random.fork("blocks").fork(store().step());
  store().communicator().together([&] {
    parallel_for(std::ssize(blocks_), [&](Index b) {
      BlockData& data = blocks_[b];
      data = {features_.get(), source(mine.begin + b), random.fork(mine.begin + b)};
      const PhaseTimer routing(Phase::route);
      if (data.examples.size > 0) {
        const BlockScope no_collectives(set_, b, false);
        const Declaration declaration(set_, b);
        for (const FieldGroup& group : features_->groups) {
          const TableIds& ids = data.ids.emplace_back(group.ids_of(data.examples));
          declaration.add(group.table, ids.singles);
          declaration.add(group.table, ids.bags.ids);
        }
        if (model_.declare) model_.declare(Block(data), declaration);
      }
      set_.route(b);
    });
  });
}

void Network::on_blocks(const std::function<void(Index)>& work) {
  const PhaseTimer timer(Phase::compute);
  store().communicator().together([&] {
    parallel_for(std::ssize(blocks_), [&](Index b) {
      const BlockScope scope(set_, b, true);
      if (blocks_[b].examples.size > 0) work(b);
    });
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

Var Network::loss(const Block& block, const Outputs& outputs) const {
  const Examples& examples = block.data().examples;
  const auto as_column = [&](const Var& values) {
    return values.shape().rank() == 2 ? values : reshape(values, {block.size(), 1});
  };
  Var losses;
  if (model_.loss) {
    losses = model_.loss(block, outputs);
    require_one_each("the loss", losses, block.size());
  }
  for (std::size_t i = 0; i < outputs.size() && !model_.loss; ++i) {
    if (outputs_[i].target < 0) continue;
    const Var term = (outputs_[i].task == Task::binary ? sigmoid_cross_entropy : squared_error)(
        as_column(outputs[i].value), examples.targets[outputs_[i].target], {});
    losses = losses.defined() ? losses + term : term;
  }
  return examples.weights.defined() ? losses * examples.weights.cast(losses.dtype()).reshaped(losses.shape())
                                    : losses;
}

double Network::train(Optimizer& optimizer, Index rows, Index block_size) {
  set_.pull(Access::train);
  const Index first = share_of(all_blocks_).begin;
  const Random random = store().state()->context->random.fork("tapes").fork(store().step());
  std::vector<Updater::BlockGradients> gradients(blocks_.size());
  std::vector<double> block_losses(blocks_.size());
  on_blocks([&](Index b) {
    Tape tape(random, (first + b) * block_size);
    const Block block(blocks_[b]);
    const Var losses = loss(block, forward(block));
    const Tensor values = losses.value().cast(DType::float64);
    block_losses[b] = std::accumulate(values.span<double>().begin(), values.span<double>().end(), 0.0);
    set_.zero_gradients(b);
    tape.backward(losses, 1 / static_cast<double>(rows));
    gradients[b] = TapeAccess::source_gradients(tape);
  });
  ExactSum total;
  for (const double block_loss : block_losses) total.add(block_loss);
  store().communicator().sum(total.words());
  if (!std::isfinite(total.value()))
    fail<NonFiniteError>("the loss is not finite in step {}; nothing was updated", store().step() + 1);
  optimizer.updater().apply(set_, gradients, all_blocks_, false);
  return total.value();
}

std::vector<std::vector<Tensor>> Network::evaluate() {
  set_.pull(Access::read);
  std::vector<std::vector<Tensor>> results(blocks_.size());
  on_blocks([&](Index b) {
    for (const Output& output : forward(Block(blocks_[b])))
      results[b].push_back(output.value.value().cast(DType::float32).reshaped({-1}));
  });
  return results;
}

}  // namespace shardgrad::ctr::detail
