#pragma once

// The losses by which a search and the analyses judge a label's output.

#include <span>

#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/task.h"
#include "shardgrad/dist/exchange/group_ranking.h"
#include "shardgrad/io/encode/examples.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// Of a row, or of the group that starts with it.
struct LabelLoss {
  Index row;
  double loss, weight;
};

/// Calls `visit` for each example. A ranking has 1 - NDCG for each group with a gain instead.
template <class Visit>
void for_each_label_loss(Task task, Index ndcg_at, const Examples& examples, std::span<const float> outputs,
                         const Visit& visit) {
  if (examples.size == 0) return;
  const auto* labels = examples.targets[0].data<float>();
  const std::size_t width = outputs.size() / examples.size;
  for (Index row = 0; task != Task::ranking && row < examples.size; ++row) {
    const double loss = task == Task::multiclass
                            ? class_loss(outputs.subspan(row * width, width), labels[row])
                        : task == Task::binary ? log_loss<double>(outputs[row], labels[row])
                                               : std::pow(double{outputs[row]} - labels[row], 2);
    visit(LabelLoss{row, loss, examples.weight(row)});
  }
  const std::vector<Index>& splits = examples.group_splits;
  for (std::size_t g = 1; g < splits.size(); ++g) {
    std::vector<RankedRow> rows;
    for (Index row = splits[g - 1]; row < splits[g]; ++row) {
      if (examples.weight(row) > 0) rows.push_back({0, outputs[row], labels[row], examples.weight(row)});
    }
    std::sort(rows.begin(), rows.end());
    GroupRanking ranking(ndcg_at);
    for (const RankedRow& row : rows) ranking.add(row);
    if (const std::optional<double> ndcg = ranking.ndcg())
      visit(LabelLoss{splits[g - 1], 1 - *ndcg, ranking.mean_weight()});
  }
}

}  // namespace shardgrad::ctr::detail
