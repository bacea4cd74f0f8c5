#include "shardgrad/apps/ctr/piecewise_linear.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "shardgrad/core/error.h"

namespace shardgrad::ctr {

PiecewiseLinear::PiecewiseLinear(const Schema& schema, Index pieces) {
  if (pieces < 1) fail("PiecewiseLinear: needs at least one piece, not {}", pieces);
  for (Index input = 0; input < schema.numeric_width(); ++input) {
    const std::vector<float> quantiles = schema.numeric_quantiles(input);
    const auto add = [&](float middle, float slope, float low, float high) {
      inputs_.push_back(input);
      middles_.push_back(middle);
      slopes_.push_back(slope);
      lows_.push_back(low);
      highs_.push_back(high);
    };
    const Index count = std::ssize(quantiles), knots = std::min(pieces - 1, count);
    std::vector<float> bends;
    for (Index i = 0; i < knots; ++i) bends.push_back(quantiles[(2 * i + 1) * count / (2 * knots)]);
    if (!bends.empty()) may_be_missing_.push_back(input);
    bends.erase(std::unique(bends.begin(), bends.end()), bends.end());
    // The feature itself has a deviation of 1, and carries the slope beyond the outer bends.
    add(0, bends.empty() ? 1 : 0.5F, -INFINITY, INFINITY);
    for (std::size_t i = 0; i < bends.size(); ++i) {
      const float end = i + 1 < bends.size() ? bends[i + 1] : bends[i] + 1;
      add((bends[i] + end) / 2, 1 / std::max(end - bends[i], 1e-6F), -0.5F, 0.5F);
    }
  }
}

Tensor PiecewiseLinear::operator()(const Block& x) const {
  const Index count = std::ssize(inputs_), inputs = x.numeric().shape()[1];
  static constexpr std::array<float, 2> kFlags{0, 1};  // spares a branch that cannot be predicted
  Tensor result = Tensor::empty({x.size(), width()});
  const float* row = x.numeric().data<float>();
  float* out = result.data<float>();
  for (Index example = 0; example < x.size(); ++example, row += inputs) {
    for (Index i = 0; i < count; ++i) out[i] = row[inputs_[i]];
    for (Index i = 0; i < count; ++i)
      out[i] = std::min(std::max((out[i] - middles_[i]) * slopes_[i], lows_[i]), highs_[i]);
    out += count;
    // The encoder gives a missing value as exactly the mean.
    for (const Index input : may_be_missing_) *out++ = kFlags[static_cast<std::size_t>(row[input] == 0)];
  }
  return result;
}

}  // namespace shardgrad::ctr
