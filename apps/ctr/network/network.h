#pragma once

#include "shardgrad/apps/ctr/network/blueprint.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::ctr::detail {

using Batch = PreparedBatch<BlockData>;

/// For each of this rank's blocks, each output as [examples]; none for an empty block.
using BatchOutputs = std::vector<std::vector<Tensor>>;

/// A model on the block step: it declares the ids of examples, and pairs outputs with targets and losses.
class Network {
 public:
  struct OutputInfo {
    std::string name;
    int target;  ///< or -1
    Task task;
  };

  /// A collective.
  explicit Network(BuiltModel model);
  Network(Network&&) = default;
  /// The same model and variables on a step of its own, so that another thread may evaluate it at the same
  /// time. It throws for an output that is not finite.
  Network for_scoring() const { return *this; }

  const VariableStore& store() const { return features_->store; }
  const TrainerHooks& hooks() const { return model_.hooks; }
  const Features& features() const { return *features_; }
  const std::vector<OutputInfo>& outputs() const { return outputs_; }
  /// The place among them of the one for the first target.
  std::size_t label_output() const;
  const std::vector<GraphNode>& graph() const { return graph_; }
  /// Of the settings that size a network, those that cannot have had an effect on this one.
  std::vector<std::string> ignored_settings() const;
  /// A hash of the ops that give its outputs.
  const std::string& fingerprint() const { return fingerprint_; }

  /// Local. Calls `examples_of` with each of this rank's block numbers, in parallel.
  Batch prepare(const BatchShape& shape, const std::function<Examples(Index block)>& examples_of);
  /// The same for the step after the store's next, while that one waits. `examples_of` is kept until then.
  Batch prepare_next(const BatchShape& shape, std::function<Examples(Index block)> examples_of);
  // These are collectives.
  StepResult train(const Batch& batch, Optimizer& optimizer, const Ballot& ballot = {});
  /// Adds this rank's counts to `unknown`, if that is given.
  BatchOutputs evaluate(const Batch& batch, UnknownIds* unknown = nullptr);
  /// For each of this rank's blocks, the summed loss without dropout. Nothing changes.
  std::vector<double> block_losses(const Batch& batch);

 private:
  Network(const Network& other);

  void probe();
  void check_targets_and_metrics();
  BlockData declared(Examples examples, Index step, Index block, const Declaration& declaration) const;
  OutputInfo match_target(const std::string& output) const;
  Outputs forward(const Block& block) const;
  Var loss(const Block& block, const Outputs& outputs) const;
  Var usual_loss(const Block& block, const Outputs& outputs) const;

  std::shared_ptr<Features> features_;
  AnyModel model_;
  Precision precision_;
  BlockStep step_;
  std::vector<OutputInfo> outputs_;
  std::vector<GraphNode> graph_;
  std::string fingerprint_;
  bool has_dropout_ = false;
  bool is_for_scoring_ = false;
};

/// What people want of an output: a probability for a binary task.
float score_of(Task task, float output);

}  // namespace shardgrad::ctr::detail
