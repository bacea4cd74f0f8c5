#pragma once

#include "shardgrad/apps/ctr/network/blueprint.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::ctr::detail {

using Batch = PreparedBatch<BlockData>;

/// For each of this rank's blocks, each output as [examples, width]; none for an empty block.
using BatchOutputs = std::vector<std::vector<Tensor>>;

class Network;

/// What a network needs for its loss.
struct Training {
  Network* teacher = nullptr;  ///< scores the `twin` of each block's examples
};

/// A model on the block step: it declares the ids of examples, and pairs outputs with targets and losses.
class Network {
 public:
  struct OutputInfo {
    std::string name;
    int target;  ///< or -1
    Task task;
    Index width;
  };

  /// A collective. Without `training` it can only be evaluated.
  explicit Network(BuiltModel model, std::optional<Training> training = {});
  Network(Network&&) = default;
  /// The same model and variables on a step of its own, so that another thread may evaluate it at the same
  /// time.
  Network for_scoring() const { return *this; }

  const VariableStore& store() const { return features_->store; }
  const TrainerHooks& hooks() const { return model_.hooks; }
  const Features& features() const { return *features_; }
  const std::vector<OutputInfo>& outputs() const { return outputs_; }
  /// One for each value of each output.
  std::vector<std::string> score_names() const;
  bool has_own_loss() const { return static_cast<bool>(model_.loss); }
  bool is_judged_by_own_loss() const { return has_own_loss() && training_; }
  /// That of the label's output. Throws if no built-in loss fits it; `what` needs one.
  Task task_for(std::string_view what) const;
  /// The place among them of the one for the first target.
  std::size_t label_output() const;
  const std::vector<GraphNode>& graph() const { return graph_; }
  /// Of the settings that size a network, those that cannot have had an effect on this one.
  std::vector<std::string> ignored_settings() const;
  /// A hash of the ops that give its outputs.
  const std::string& fingerprint() const { return fingerprint_; }

  /// Local. Calls `examples_of` with each of this rank's block numbers, in parallel. `blocks_before`
  /// were in earlier batches of a scan, whose length follows the machine.
  Batch prepare(const BatchShape& shape, const std::function<Examples(Index block)>& examples_of,
                Index blocks_before = 0);
  /// The same for the step after the store's next, while that one waits. `examples_of` is kept until then.
  Batch prepare_next(const BatchShape& shape, std::function<Examples(Index block)> examples_of);
  // These are collectives.
  StepResult train(const Batch& batch, Optimizer& optimizer, const Ballot& ballot = {});
  /// Throws for an output that is not finite. Adds this rank's counts to `unknown`, if that is given. If it
  /// `is_judged_by_own_loss`, each example's follows the outputs.
  BatchOutputs evaluate(const Batch& batch, UnknownIds* unknown = nullptr);
  /// For each of this rank's blocks, the summed loss without dropout. Nothing changes.
  std::vector<double> block_losses(const Batch& batch);
  /// On one process: what gives the losses of its first block, with their true gradients. No step may follow.
  std::function<Var()> losses_to_check(const Batch& batch);

 private:
  Network(const Network& other);

  void probe();
  void probe_loss(BlockData data, const Outputs& outputs) const;
  [[noreturn]] void fail_with_cause(const BlockData& data, std::size_t output) const;
  void check_targets_and_metrics();
  BlockData declared(Examples examples, Index step, Index block, const Declaration& declaration) const;
  OutputInfo match_target(const Output& output) const;
  BatchOutputs ask_teacher(const Batch& batch) const;
  Var example_losses(const BlockData& data, const Outputs& outputs, const std::vector<Tensor>& taught) const;
  Outputs forward(const Block& block) const;
  Var loss(const BlockData& data, const std::vector<Tensor>& taught) const;
  Var weighted(const BlockData& data, const Var& losses) const;
  Var usual_loss(const Block& block, const Outputs& outputs) const;

  std::shared_ptr<Features> features_;
  AnyModel model_;
  Precision precision_;
  std::optional<Training> training_;
  BlockStep step_;
  std::vector<OutputInfo> outputs_;
  std::vector<GraphNode> graph_;
  std::string fingerprint_;
  bool has_dropout_ = false;
  bool is_checked_ = false;
};

/// Appends what people want of one row of an output: probabilities for a binary task or for classes.
void append_scores_of(Task task, const Tensor& output, Index row, std::vector<float>& scores);

}  // namespace shardgrad::ctr::detail
