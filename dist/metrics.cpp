#include "shardgrad/dist/metrics.h"

#include <array>
#include <cmath>

#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/dist/exchange/auc.h"

namespace shardgrad {
namespace {

// Bins of half a logit, from -10 to 10.
constexpr int kBins = 40;

struct Sums {
  detail::ExactSum weight, prediction, label;

  void add(double row_weight, double row_prediction, double row_label) {
    weight.add(row_weight);
    prediction.add(row_weight * row_prediction);
    label.add(row_weight * row_label);
  }
};

bool is_valid(Task task, float label, float weight) {
  return std::isfinite(weight) && weight >= 0 &&
         (task == Task::binary ? label >= 0 && label <= 1 : std::isfinite(label));
}

}  // namespace

struct Metrics::State {
  Task task;
  Index examples = 0;
  Index not_finite = 0;
  std::string first_bad_row;  // reported by `finish`, on every rank
  detail::ExactSum loss;
  detail::ExactSum label_squares;
  std::array<Sums, kBins> bins;
  detail::AucCollector ranked;
  std::string disk_failure;  // reported by `finish` too

  void rank(const detail::Scored& row, std::optional<Index> group) {
    try {
      if (disk_failure.empty()) ranked.add(row, group);
    } catch (const Error& error) {
      disk_failure = error.what();
    }
  }
};

Metrics::Metrics(Task task) : state_(std::make_unique<State>()) { state_->task = task; }
Metrics::Metrics(Metrics&&) noexcept = default;
Metrics& Metrics::operator=(Metrics&&) noexcept = default;
Metrics::~Metrics() = default;

void Metrics::add(const Tensor& outputs, const Tensor& labels, const Tensor& weights, const Tensor& groups) {
  const Index count = outputs.size();
  if (labels.size() != count || (weights.defined() && weights.size() != count) ||
      (groups.defined() && groups.size() != count)) {
    fail("metrics: {} outputs need as many labels, weights and groups", count);
  }
  const Tensor output_values = outputs.cast(DType::float32), label_values = labels.cast(DType::float32);
  const Tensor weight_values = weights.defined() ? weights.cast(DType::float32) : Tensor::full({count}, 1);
  if (groups.defined() && is_floating(groups.dtype())) {
    fail("metrics: groups must be integers, not {}", to_string(groups.dtype()));
  }
  const Tensor group_values = groups.defined() ? groups.cast(DType::int64) : groups;
  State& state = *state_;
  state.examples += count;
  for (Index i = 0; i < count; ++i) {
    const float output = output_values.data<float>()[i], label = label_values.data<float>()[i],
                weight = weight_values.data<float>()[i];
    if (!std::isfinite(output)) {
      ++state.not_finite;
    } else if (!is_valid(state.task, label, weight)) {
      if (state.first_bad_row.empty())
        state.first_bad_row = fmt::format("label {} and weight {}", label, weight);
    } else if (state.task == Task::regression) {
      state.loss.add(weight * std::pow(double{output} - label, 2));
      state.label_squares.add(weight * double{label} * label);
      state.bins[0].add(weight, output, label);
    } else if (weight > 0) {
      const detail::Scored row{detail::logistic(output), label > 0.5F ? weight : -weight};
      state.loss.add(weight * detail::log_loss<double>(output, label));
      state.bins[static_cast<int>(std::clamp(2 * (output + 10), 0.0F, kBins - 1.0F))].add(weight, row.score,
                                                                                          label);
      state.rank(row, groups.defined() ? std::optional(group_values.data<Index>()[i]) : std::nullopt);
    }
  }
}

Scores Metrics::finish(const Communicator& communicator) {
  const detail::CallName call("Metrics::finish");
  const std::unique_ptr<State> state = std::move(state_);
  *this = Metrics(state->task);
  if (const Index bad = communicator.sum(state->not_finite); bad > 0)
    fail("the model's output is not finite for {} rows", bad);
  communicator.together([&] {
    if (!state->disk_failure.empty()) fail("metrics: {}", state->disk_failure);
    if (state->first_bad_row.empty()) return;
    fail("metrics: a row has {}; a label must be {}, and a weight finite and not negative",
         state->first_bad_row, state->task == Task::binary ? "from 0 to 1" : "finite");
  });

  Scores scores{.examples = communicator.sum(state->examples)};
  Sums total;
  for (Sums& bin : state->bins) {
    for (const auto member : {&Sums::weight, &Sums::prediction, &Sums::label}) {
      communicator.sum((bin.*member).words());
      (total.*member).add(bin.*member);
    }
    if (const double weight = bin.weight.value(); weight > 0 && state->task == Task::binary) {
      scores.calibration_curve.push_back(
          {weight, bin.prediction.value() / weight, bin.label.value() / weight});
    }
  }
  communicator.sum(state->loss.words());
  communicator.sum(state->label_squares.words());
  if (const double weight = total.weight.value(); weight > 0) {
    const double mean = total.label.value() / weight;
    const double entropy = mean > 0 && mean < 1 ? -mean * std::log(mean) - (1 - mean) * std::log1p(-mean) : 0;
    scores.loss = state->loss.value() / weight;
    scores.constant_loss = state->task == Task::binary
                               ? entropy
                               : std::max(0.0, state->label_squares.value() / weight - mean * mean);
  }
  if (total.label.value() != 0) scores.calibration = total.prediction.value() / total.label.value();
  scores.auc = state->ranked.auc(communicator);
  scores.group_auc = state->ranked.group_auc(communicator);
  return scores;
}

}  // namespace shardgrad
