#include "shardgrad/apps/ctr/network/scoreboard.h"
#include <cmath>

namespace shardgrad::ctr::detail {
namespace {

// The rows of a block that have a target. An undefined tensor stays so.
struct LabelledRows {
  explicit LabelledRows(const Tensor& targets) : all(targets.size()) {
    for (Index row = 0; row < all; ++row) {
      if (!std::isnan(targets.data<float>()[row])) rows.push_back(row);
    }
  }

  Tensor of(const Tensor& values) const {
    return std::ssize(rows) == all || !values.defined() ? values : gather(values, Tensor::of(rows)).value();
  }

  Index all;
  std::vector<Index> rows;
};

template <class T>
void append_on_first_rank(std::vector<T> mine, std::vector<T>& all, const Communicator& world) {
  std::ranges::copy(world.gather(std::move(mine)), std::back_inserter(all));
}

}  // namespace

Scoreboard::Scoreboard(const Network& network) : network_(&network) {
  for (const Network::OutputInfo& output : network.outputs())
    metrics_.emplace_back(output.task, network.features().ndcg_at);
  for (const CustomMetric& metric : network.hooks().metrics) kept_[metric.output];
}

void Scoreboard::add(const Batch& batch, const BatchOutputs& outputs) {
  const Communicator& world = network_->store().communicator();
  for (std::size_t b = 0; b < outputs.size() && network_->is_judged_by_own_loss(); ++b) {
    const Examples& examples = batch.blocks()[b].examples;
    for (Index row = 0; row < examples.size; ++row)
      own_loss_.add(outputs[b].back().data<float>()[row], examples.weight(row));
  }
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    const Network::OutputInfo& output = network_->outputs()[i];
    if (output.target < 0) continue;
    const auto kept = kept_.find(output.name);
    ScoredExamples mine;
    for (std::size_t b = 0; b < outputs.size(); ++b) {
      if (outputs[b].empty()) continue;
      const Examples& examples = batch.blocks()[b].examples;
      const LabelledRows known(examples.targets[output.target]);
      const Tensor values = known.of(outputs[b][i]), labels = known.of(examples.targets[output.target]);
      const Tensor weights = known.of(examples.weights), groups = known.of(examples.groups);
      metrics_[i].add(values, labels, weights, groups);
      if (kept == kept_.end()) continue;
      for (const Index row : known.rows) {
        if (examples.weight(row) == 0) continue;
        for (std::size_t o = 0; o < metrics_.size(); ++o)
          append_scores_of(network_->outputs()[o].task, outputs[b][o], row,
                           mine.outputs[network_->outputs()[o].name]);
        mine.labels.push_back(examples.targets[output.target].data<float>()[row]);
        mine.weights.push_back(examples.weight(row));
        if (groups.defined()) mine.groups.push_back(examples.groups.data<Index>()[row]);
      }
    }
    if (kept == kept_.end()) continue;
    for (const auto member : {&ScoredExamples::labels, &ScoredExamples::weights})
      append_on_first_rank(std::move(mine.*member), kept->second.*member, world);
    append_on_first_rank(std::move(mine.groups), kept->second.groups, world);
    for (const Network::OutputInfo& any : network_->outputs())
      append_on_first_rank(std::move(mine.outputs[any.name]), kept->second.outputs[any.name], world);
  }
}

Evaluation Scoreboard::finish() {
  const Communicator& world = network_->store().communicator();
  Evaluation entries;
  for (std::size_t i = 0; i < metrics_.size(); ++i) {
    const Network::OutputInfo& output = network_->outputs()[i];
    if (output.target < 0) continue;
    OutputScores entry{output.name, output.task, metrics_[i].finish(world)};
    if (output.target > 0 && entry.scores.examples == 0) continue;
    if (network_->is_judged_by_own_loss() && entries.empty()) {
      own_loss_.merge(world);
      entry.own_metrics.emplace_back("loss", own_loss_.estimate().value);
    }
    // Another loss gives a ranking's scores another scale.
    if (network_->has_own_loss() && output.task == Task::ranking) entry.scores.constant_loss = 0;
    for (const CustomMetric& metric : network_->hooks().metrics) {
      if (metric.output != output.name) continue;
      ScoredExamples& rows = kept_[output.name];
      rows.scores = rows.outputs[output.name];
      if (metric.better == CustomMetric::Better::lower) entry.lower_is_better.push_back(metric.name);
      double value = 0;
      world.on_first_rank([&] { value = metric.compute(rows); });
      world.broadcast(std::as_writable_bytes(std::span(&value, 1)));
      entry.own_metrics.emplace_back(metric.name, value);
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

void append_scores(const Network& network, const BatchOutputs& outputs, std::vector<float>& scores) {
  for (const std::vector<Tensor>& block : outputs) {
    const Index rows = block.empty() ? 0 : block.front().shape()[0];
    for (Index row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < network.outputs().size(); ++i)
        append_scores_of(network.outputs()[i].task, block[i], row, scores);
    }
  }
}

}  // namespace shardgrad::ctr::detail
