#include "shardgrad/apps/ctr/analysis/explanation.h"

#include "shardgrad/apps/ctr/network/reference_rows.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/walks.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {
namespace {

Explanation explanation_of(Network& network, const Examples& explained, const Reference& reference) {
  const Task task = network.task_for("an explanation");
  const Walks walks = walk(network, reference.rows, explained);
  const std::vector<float>& own = walks.last_output;
  const Index chosen = std::ranges::max_element(own) - own.begin();
  std::vector<float> scores;
  append_scores_of(task, Tensor::of({1, std::ssize(own)}, own), 0, scores);
  Explanation result{task == Task::multiclass ? network.features().data.targets.front().classes[chosen]
                                              : network.outputs()[network.label_output()].name,
                     scores[chosen], logits_of(own)[chosen], walks.start[chosen]};
  for (const auto& [column, shares] : walks.shares) {
    const double offset = reference.offsets.empty() ? 0 : reference.offsets.at(column).at(chosen);
    result.shares.emplace_back(column, shares[chosen] - offset);
    result.mean_logit += offset;
  }
  std::ranges::stable_sort(result.shares, {}, [](const auto& share) { return -std::abs(share.second); });
  return result;
}

}  // namespace

Explanation explain(const Model& model, const Source& rows, Index row, const Source* background) {
  const ModelCard& card = model.card();
  Examples explained;
  Reference reference;
  model.world().together([&] {
    if (row < 0 || row >= rows.size()) refuse("`row`: the data has only {} row(s)", rows.size());
    if (background == nullptr && card.reference_rows.empty())
      refuse(
          "the model has no reference rows to explain a score by, since it is a checkpoint, is of version "
          "0.1, "
          "last trained on very few rows, or cannot score shuffled ones; give `background`");
    explained = RowScan(rows, card.schema, {.labels = Labels::optional}).read({row, row + 1});
    BadRowCount().add(explained.bad, rows, {});
    reference = background != nullptr ? Reference{drawn_rows(*background, card.schema)}
                                      : read_reference_rows(card.reference_rows, Inputs(card.schema));
    if (background != nullptr) BadRowCount().add(reference.rows.bad, *background, {});
  });
  Explanation result;
  model.with_network([&](Network& network) { result = explanation_of(network, explained, reference); });
  return result;
}

}  // namespace shardgrad::ctr::detail
