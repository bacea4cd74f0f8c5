#include "shardgrad/apps/runs/estimate.h"

namespace shardgrad::detail {

Json json_of(const Estimate& estimate) {
  return {{"value", estimate.value}, {"low", estimate.low()}, {"high", estimate.high()}};
}

std::string text_of(const Estimate& estimate) {
  return fmt::format("{:+.6f}  ({:+.6f} to {:+.6f})", estimate.value, estimate.low(), estimate.high());
}

void RowMean::add(double value, double weight) {
  if (weight == 0) return;
  ++rows_;
  const double term = weight * value;
  const std::array terms{weight, term, weight * weight, weight * term, term * term};
  for (std::size_t i = 0; i < terms.size(); ++i) sums_[i].add(terms[i]);
}

void RowMean::merge(const Communicator& world) {
  rows_ = world.sum(rows_);
  for (ExactSum& sum : sums_) world.sum(sum.words());
}

Estimate RowMean::estimate() const {
  const double weight = sums_[0].value();
  const double mean = rows_ == 0 ? 0 : sums_[1].value() / weight;
  if (rows_ < 2) return {mean, HUGE_VAL};
  const double spread = sums_[4].value() - 2 * mean * sums_[3].value() + mean * mean * sums_[2].value();
  const auto count = static_cast<double>(rows_);
  return {mean, std::sqrt(std::max(0.0, spread) * count / (count - 1)) / weight};
}

}  // namespace shardgrad::detail
