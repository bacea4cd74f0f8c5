#include "shardgrad/dist/exchange/auc.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/hash.h"

namespace shardgrad::detail {
namespace {

// Weights as whole numbers, so that their sums are exact in any order.
struct Pairs {
  Wide positive = 0, negative = 0;
  Wide twice_ordered = 0;

  // Adds rows that all score higher than those so far.
  void append(const Pairs& higher) {
    twice_ordered += higher.twice_ordered + 2 * higher.positive * negative;
    positive += higher.positive;
    negative += higher.negative;
  }

  std::optional<double> auc() const {
    if (positive == 0 || negative == 0) return std::nullopt;
    return static_cast<double>(twice_ordered) /
           (2 * static_cast<double>(positive) * static_cast<double>(negative));
  }
};

template <class Rows, class Part>
double weight_scale(const Communicator& communicator, const Rows& rows, Part part) {
  float largest = 0;
  for (const auto& row : rows) largest = std::max(largest, std::abs(std::invoke(part, row).signed_weight));
  const auto bits = static_cast<std::int32_t>(communicator.max(std::bit_cast<std::int32_t>(largest)));
  return bits == 0 ? 0 : 0x1p28 / std::bit_cast<float>(bits);
}

template <class Iterator, class Part>
Pairs count_sorted(Iterator at, Iterator end, double scale, Part part) {
  Pairs pairs;
  while (at != end) {
    Pairs tied;
    const float score = std::invoke(part, *at).score;
    for (; at != end && std::invoke(part, *at).score == score; ++at) {
      const float weight = std::invoke(part, *at).signed_weight;
      (weight > 0 ? tied.positive : tied.negative) += std::llround(std::abs(weight) * scale);
    }
    tied.twice_ordered = tied.positive * tied.negative;
    pairs.append(tied);
  }
  return pairs;
}

template <class Row, class Owner>
std::vector<Row> redistribute(const Communicator& communicator, std::vector<Row> rows, Owner owner) {
  if (communicator.size() == 1) return rows;
  std::vector<std::vector<Row>> outgoing(communicator.size()), incoming;
  for (const Row& row : std::exchange(rows, {})) outgoing[owner(row)].push_back(row);
  communicator.all_to_all(outgoing, incoming);
  outgoing.clear();
  for (std::vector<Row>& part : incoming)
    std::ranges::copy(std::exchange(part, {}), std::back_inserter(rows));
  return rows;
}

// Scores that cut all ranks' rows into about equal ranges, one for each rank.
std::vector<float> splitters(const Communicator& communicator, const std::vector<Scored>& rows) {
  constexpr std::size_t kSamples = 256;
  std::vector<float> mine, all, cuts;
  for (std::size_t i = 0; i < rows.size(); i += rows.size() / kSamples + 1) mine.push_back(rows[i].score);
  for (const std::vector<float>& part : communicator.all_gather(mine))
    all.insert(all.end(), part.begin(), part.end());
  std::ranges::sort(all);
  for (int rank = 1; rank < communicator.size() && !all.empty(); ++rank)
    cuts.push_back(all[all.size() * rank / communicator.size()]);
  return cuts;
}

}  // namespace

std::optional<double> exact_auc(const Communicator& communicator, std::vector<Scored> rows) {
  const double scale = weight_scale(communicator, rows, std::identity());
  const std::vector<float> cuts = splitters(communicator, rows);
  rows = redistribute(communicator, std::move(rows), [&](const Scored& row) {
    return std::ranges::upper_bound(cuts, row.score) - cuts.begin();
  });
  std::ranges::sort(rows, {}, &Scored::score);
  Pairs total;
  for (const std::vector<Pairs>& part :
       communicator.all_gather(std::vector{count_sorted(rows.begin(), rows.end(), scale, std::identity())})) {
    total.append(part[0]);
  }
  return total.auc();
}

std::optional<double> grouped_auc(const Communicator& communicator, std::vector<GroupedScore> rows) {
  const double scale = weight_scale(communicator, rows, &GroupedScore::row);
  rows = redistribute(communicator, std::move(rows), [&](const GroupedScore& row) {
    return scale_to(scramble(row.group), communicator.size());
  });
  std::ranges::sort(rows, {}, [](const GroupedScore& row) { return std::pair(row.group, row.row.score); });
  ExactSum weighted, weights;
  for (auto first = rows.begin(); first != rows.end();) {
    const auto end =
        std::find_if(first, rows.end(), [&](const GroupedScore& row) { return row.group != first->group; });
    const Pairs pairs = count_sorted(std::exchange(first, end), end, scale, &GroupedScore::row);
    if (const std::optional<double> auc = pairs.auc()) {
      const auto weight = static_cast<double>(pairs.positive + pairs.negative);
      weighted.add(*auc * weight);
      weights.add(weight);
    }
  }
  communicator.sum(weighted.words());
  communicator.sum(weights.words());
  return weights.value() > 0 ? std::optional(weighted.value() / weights.value()) : std::nullopt;
}

}  // namespace shardgrad::detail
