#include "shardgrad/apps/retrieval/train/blend_fit.h"

#include <Eigen/Cholesky>

#include "shardgrad/core/kernels/plain_math.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

using Weights = Eigen::Matrix<double, kFeatures, 1>;
// The Hessian and the gradient side by side, and then the loss at the top of a last column.
using Terms = Eigen::Matrix<double, kFeatures, kFeatures + 2>;
constexpr Index kGradient = kFeatures, kLoss = kFeatures + 1;

// One user's candidates, as far as a blend's sources list them.
struct ListExample {
  std::vector<Weights> features;
  Weights taken = Weights::Zero();  // their sum, by gain
  double gain = 0;

  Terms terms_at(const Weights& weights) const {
    std::vector<double> scores;
    scores.reserve(features.size());
    for (const Weights& each : features) scores.push_back(weights.dot(each));
    const double most = std::ranges::max(scores);
    Terms terms = Terms::Zero();
    double total = 0;
    for (std::size_t i = 0; i < features.size(); ++i) {
      const double chance = plain::exp(static_cast<float>(scores[i] - most));
      const Weights share = chance * features[i];
      total += chance;
      terms.col(kGradient) += share;
      terms.leftCols<kFeatures>().noalias() += share * features[i].transpose();
    }
    const Weights mean = terms.col(kGradient) / total;
    terms.leftCols<kFeatures>() = gain * (terms.leftCols<kFeatures>() / total - mean * mean.transpose());
    terms.col(kGradient) = gain * mean - taken;
    terms(0, kLoss) = gain * (most + std::log(total)) - weights.dot(taken);
    return terms;
  }
};

// With a prior that keeps the weights small. Users' terms are added as integers, and so in any order.
Terms total_at(const Weights& weights, const std::vector<ListExample>& examples, const Communicator& world) {
  constexpr double kUnits = 0x1p30;
  std::vector<Terms> each(examples.size());
  parallel_for(std::ssize(examples), [&](Index i) { each[i] = examples[i].terms_at(weights); });
  Words sums(Terms::SizeAtCompileTime);
  for (const Terms& terms : each) {
    for (Index i = 0; i < terms.size(); ++i) sums[i] += std::llround(terms(i) * kUnits);
  }
  world.sum(sums);
  Terms total;
  for (Index i = 0; i < total.size(); ++i) total(i) = static_cast<double>(sums[i]) / kUnits;
  total.leftCols<kFeatures>().diagonal().array() += 1;
  total.col(kGradient) += weights;
  total(0, kLoss) += weights.squaredNorm() / 2;
  return total;
}

}  // namespace

BlendFit::BlendFit(const Judge& judge, std::span<const Probe> probes, const ListSources& sources, Index depth,
                   Communicator world)
    : world_(std::move(world)) {
  judge.for_each(probes, sources, depth, [&](Index next, std::vector<Candidates> found) {
    for (Candidates& candidates : found) {
      const Words& wanted = probes[next++].wanted;
      std::vector<double> gains;
      for (const Candidate& each : candidates)
        gains.push_back(std::ranges::binary_search(wanted, each.key) ? 1 / static_cast<double>(wanted.size())
                                                                     : 0);
      if (std::ranges::count(gains, 0) == std::ssize(gains)) continue;
      std::vector<Features> features = features_of(candidates);
      examples_.push_back({std::move(candidates), std::move(features), std::move(gains)});
    }
  });
}

Blend BlendFit::of(const ListSources& sources) const {
  Weights is_used;
  for (Index f = 0; f < is_used.size(); ++f) is_used[f] = has(sources, kSourceOfFeature[f]) ? 1 : 0;
  std::vector<ListExample> lists;
  for (const Example& example : examples_) {
    ListExample list;
    for (std::size_t i = 0; i < example.candidates.size(); ++i) {
      if (!listed_by(example.candidates[i], sources)) continue;
      const Eigen::Map<const Eigen::Matrix<float, kFeatures, 1>> features(example.features[i].data());
      list.taken +=
          example.gains[i] * list.features.emplace_back(features.cast<double>().cwiseProduct(is_used));
      list.gain += example.gains[i];
    }
    if (list.gain > 0 && is_personal(example.candidates, sources)) lists.push_back(std::move(list));
  }

  // Newton's method, whose step is halved while it raises the loss.
  constexpr int kMostTries = 30;
  constexpr double kLeastProgress = 0.01;
  Weights weights = Weights::Zero();
  Terms at = total_at(weights, lists, world_);
  double length = 1;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const Weights step = length * at.leftCols<kFeatures>().llt().solve(at.col(kGradient));
    if (step.dot(at.col(kGradient)) < kLeastProgress) break;
    const Terms next = total_at(weights - step, lists, world_);
    length = next(0, kLoss) < at(0, kLoss) ? 1 : length / 2;
    if (length < 1) continue;
    weights -= step;
    at = next;
  }
  return {sources, {weights.begin(), weights.end()}};
}

}  // namespace shardgrad::retrieval
