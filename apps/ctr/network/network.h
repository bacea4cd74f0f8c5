#pragma once

#include "shardgrad/apps/ctr/config/inheritance.h"
#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/dist/exchange/working_set.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::ctr::detail {

/// The widths of pretrained vectors, by field.
using VectorWidths = std::map<std::string, Index>;

/// A model with its variables, and the block step that runs it. All functions that change it are collectives.
///
/// A batch is `read`, and then either `train`ed on or `evaluate`d.
class Network {
 public:
  struct OutputInfo {
    std::string name;
    int target;  ///< or -1
    Task task;
  };

  Network(const ModelType& type, const TrainFlags& flags, const DataSchema& schema,
          const VectorWidths& widths, const Communicator& communicator);

  const VariableStore& store() const { return features_->store; }
  const Features& features() const { return *features_; }
  const std::vector<OutputInfo>& outputs() const { return outputs_; }
  const std::vector<GraphNode>& graph() const { return graph_; }

  /// Of a batch of `blocks` blocks, this rank takes the numbers in this range.
  RecordRange share_of(Index blocks) const;
  /// Calls `source` with each of this rank's block numbers, in parallel, and declares the ids of what it
  /// returns.
  void read(Index blocks, const std::function<Examples(Index block)>& source);
  std::span<const BlockData> blocks() const { return blocks_; }

  /// Updates with the gradient of the summed loss over `rows`, and returns that sum. An example's number
  /// within the batch, on which dropout depends, is its place in its block plus `block_size` for each earlier
  /// block.
  double train(Optimizer& optimizer, Index rows, Index block_size);
  /// Changes nothing. For each of this rank's blocks, the outputs as [examples]; none for an empty block.
  std::vector<std::vector<Tensor>> evaluate();

 private:
  void probe();
  Outputs forward(const Block& block) const;
  Var loss(const Block& block, const Outputs& outputs) const;
  void on_blocks(const std::function<void(Index)>& work);

  std::shared_ptr<Features> features_;
  AnyModel model_;
  std::vector<OutputInfo> outputs_;
  std::vector<GraphNode> graph_;
  WorkingSet set_;
  Index all_blocks_ = 0;
  std::vector<BlockData> blocks_;
};

}  // namespace shardgrad::ctr::detail
