#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// Sorts by group, and then from the highest output down.
struct RankedRow {
  Index group;
  float output, label, weight;

  bool operator<(const RankedRow& other) const {
    return std::tie(group, other.output, label, weight) <
           std::tie(other.group, output, other.label, other.weight);
  }
};

/// Judges the order of one group, whose rows come sorted, without holding them. A label is a row's gain.
class GroupRanking {
 public:
  explicit GroupRanking(Index top) : top_(top) {}

  void add(const RankedRow& row) {
    if (rows_ == 0) highest_ = row.output;
    if (row.output != tied_output_) close_tie();
    tied_output_ = row.output;
    const double gain = std::max(row.label, 0.0F), shifted = row.output - highest_;
    ++rows_;
    tied_gain_ += gain;
    best_gains_.insert(std::ranges::upper_bound(best_gains_, gain, std::greater()), gain);
    if (std::ssize(best_gains_) > top_) best_gains_.pop_back();
    weight_ += row.weight;
    gain_ += gain;
    weighted_gain_ += row.weight * gain;
    weighted_outputs_ += row.weight * gain * shifted;
    exponentials_ += std::exp(shifted);
  }

  /// Nothing for a group without a gain. Rows with equal outputs share their places.
  std::optional<double> ndcg() {
    if (gain_ == 0) return std::nullopt;
    close_tie();
    double ideal = 0;
    for (Index place = 0; place < std::ssize(best_gains_); ++place)
      ideal += best_gains_[place] * discount(place);
    return found_ / ideal;
  }
  double mean_weight() const { return weight_ / static_cast<double>(rows_); }
  /// The weighted sums of `listwise_loss`, and of that of equal outputs.
  double loss() const {
    return gain_ == 0 ? 0 : (weighted_gain_ * std::log(exponentials_) - weighted_outputs_) / gain_;
  }
  double constant_loss() const { return gain_ == 0 ? 0 : weighted_gain_ * std::log(rows_) / gain_; }

 private:
  static double discount(Index place) { return 1 / std::log2(place + 2); }

  void close_tie() {
    for (Index place = placed_; place < std::min(rows_, top_); ++place)
      found_ += tied_gain_ / static_cast<double>(rows_ - placed_) * discount(place);
    placed_ = rows_;
    tied_gain_ = 0;
  }

  Index top_, rows_ = 0, placed_ = 0;
  float tied_output_ = 0;
  double highest_ = 0, tied_gain_ = 0, found_ = 0;
  double weight_ = 0, gain_ = 0, weighted_gain_ = 0, weighted_outputs_ = 0, exponentials_ = 0;
  std::vector<double> best_gains_;
};

}  // namespace shardgrad::detail
