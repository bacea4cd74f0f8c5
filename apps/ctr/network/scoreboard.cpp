#include "shardgrad/apps/ctr/network/scoreboard.h"

namespace shardgrad::ctr::detail {

Scoreboard::Scoreboard(const Network& network) : network_(&network) {
  for (const Network::OutputInfo& output : network.outputs()) metrics_.emplace_back(output.task);
}

void Scoreboard::add(const Batch& batch, const BatchOutputs& outputs) {
  for (std::size_t b = 0; b < outputs.size(); ++b) {
    const Examples& examples = batch.blocks()[b].examples;
    for (std::size_t i = 0; i < outputs[b].size(); ++i) {
      if (const int target = network_->outputs()[i].target; target >= 0)
        metrics_[i].add(outputs[b][i], examples.targets[target], examples.weights, examples.groups);
    }
  }
}

Evaluation Scoreboard::finish() {
  Evaluation entries;
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    const Network::OutputInfo& output = network_->outputs()[i];
    if (output.target >= 0)
      entries.push_back({output.name, output.task, metrics_[i].finish(network_->store().communicator())});
  }
  return entries;
}

void append_scores(const Network& network, const BatchOutputs& outputs, std::vector<float>& scores) {
  for (const std::vector<Tensor>& block : outputs) {
    const Index rows = block.empty() ? 0 : block.front().size();
    for (Index row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < block.size(); ++i)
        scores.push_back(score_of(network.outputs()[i].task, block[i].data<float>()[row]));
    }
  }
}

}  // namespace shardgrad::ctr::detail
