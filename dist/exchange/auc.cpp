#include "shardgrad/dist/exchange/auc.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/scalar_math.h"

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

// Takes rows in order of score.
class PairCounter {
 public:
  explicit PairCounter(double scale) : scale_(scale) {}

  void add(const Scored& row) {
    if (row.score != tied_score_) close_tie();
    tied_score_ = row.score;
    (row.signed_weight > 0 ? tied_.positive : tied_.negative) +=
        std::llround(std::abs(row.signed_weight) * scale_);
  }

  // Also starts afresh.
  Pairs take() {
    close_tie();
    return std::exchange(lower_, {});
  }

 private:
  void close_tie() {
    tied_.twice_ordered = tied_.positive * tied_.negative;
    lower_.append(std::exchange(tied_, {}));
  }

  double scale_;
  Pairs lower_, tied_;
  float tied_score_ = 0;
};

// Sends each row to its owner, a chunk at a time, and visits those of this rank in order.
template <class Row, class Owner, class Visit>
void visit_own_in_order(const Communicator& communicator, Spill<Row>& rows, Owner owner, Visit visit) {
  Spill<Row> own(rows.chunk_values(), Spill<Row>::Order::sorted);
  const Index chunks = communicator.max(rows.chunks());
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    std::vector<std::vector<Row>> outgoing(communicator.size()), incoming;
    communicator.together([&] {
      check_stop();
      for (const Row& row : rows.take_chunk(chunk)) outgoing[owner(row)].push_back(row);
    });
    communicator.all_to_all(outgoing, incoming);
    communicator.together([&] {
      for (const std::vector<Row>& part : incoming) {
        for (const Row& row : part) own.add(row);
      }
    });
  }
  communicator.together([&] { own.visit_in_order(visit); });
}

// Scores that cut all ranks' rows into about equal ranges, one for each rank.
std::vector<float> splitters(const Communicator& communicator, const std::vector<float>& sample) {
  std::vector<float> all, cuts;
  for (const std::vector<float>& part : communicator.all_gather(sample))
    all.insert(all.end(), part.begin(), part.end());
  std::ranges::sort(all);
  for (int rank = 1; rank < communicator.size() && !all.empty(); ++rank)
    cuts.push_back(all[all.size() * rank / communicator.size()]);
  return cuts;
}

}  // namespace

void AucCollector::add(const RankedRow& row) {
  grouped_.add(row);
  largest_weight_ = std::max(largest_weight_, row.weight);
}

void AucCollector::add(const Scored& row) {
  rows_.add(row);
  largest_weight_ = std::max(largest_weight_, std::abs(row.signed_weight));

  // Reservoir sampling. The sample only balances the ranks' work, and has no part in the result.
  constexpr std::size_t kSampleSize = 256;
  ++count_;
  if (sample_.size() < kSampleSize) {
    sample_.push_back(row.score);
  } else if (const std::uint64_t place = scale_to(scramble(count_), count_); place < kSampleSize) {
    sample_[place] = row.score;
  }
}

double AucCollector::weight_scale(const Communicator& communicator) const {
  const auto bits = static_cast<std::int32_t>(communicator.max(std::bit_cast<std::int32_t>(largest_weight_)));
  return bits == 0 ? 0 : 0x1p28 / std::bit_cast<float>(bits);
}

std::optional<double> AucCollector::auc(const Communicator& communicator) {
  PairCounter counter(weight_scale(communicator));
  const std::vector<float> cuts = splitters(communicator, sample_);
  const auto owner = [&](const Scored& row) {
    return std::ranges::upper_bound(cuts, row.score) - cuts.begin();
  };
  visit_own_in_order(communicator, rows_, owner, [&](const Scored& row) { counter.add(row); });
  Pairs total;
  for (const std::vector<Pairs>& part : communicator.all_gather(std::vector{counter.take()}))
    total.append(part[0]);
  return total.auc();
}

GroupScores AucCollector::by_group(Index top, const Communicator& communicator) {
  struct Mean {
    ExactSum weighted, weights;
    void add(std::optional<double> value, double weight) {
      weighted.add(value.value_or(0) * weight);
      weights.add(value ? weight : 0);
    }
    std::optional<double> value() const {
      return weights.value() > 0 ? std::optional(weighted.value() / weights.value()) : std::nullopt;
    }
  };
  Mean auc, ndcg;
  ExactSum loss, constant_loss;
  PairCounter counter(weight_scale(communicator));
  GroupRanking ranking(top);
  std::optional<Index> group;
  const auto close_group = [&] {
    if (!group) return;
    const Pairs pairs = counter.take();
    auc.add(pairs.auc(), static_cast<double>(pairs.positive + pairs.negative));
    ndcg.add(ranking.ndcg(), ranking.mean_weight());
    loss.add(ranking.loss());
    constant_loss.add(ranking.constant_loss());
    ranking = GroupRanking(top);
  };
  const auto owner = [&](const RankedRow& row) { return scale_to(scramble(row.group), communicator.size()); };
  visit_own_in_order(communicator, grouped_, owner, [&](const RankedRow& row) {
    if (row.group != group) close_group();
    group = row.group;
    ranking.add(row);
    // The scores fall, so the classes are swapped too.
    counter.add({logistic(row.output), row.label > 0.5F ? -row.weight : row.weight});
  });
  close_group();
  for (ExactSum* sum : {&auc.weighted, &auc.weights, &ndcg.weighted, &ndcg.weights, &loss, &constant_loss})
    communicator.sum(sum->words());
  return {auc.value(), ndcg.value(), loss.value(), constant_loss.value()};
}

}  // namespace shardgrad::detail
