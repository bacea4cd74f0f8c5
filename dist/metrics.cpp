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

bool is_valid(Task task, float label, float weight, Index classes) {
  if (!std::isfinite(weight) || weight < 0 || !std::isfinite(label)) return false;
  if (task == Task::multiclass)
    return label >= 0 && label < static_cast<float>(classes) && label == std::floor(label);
  return task == Task::binary ? label >= 0 && label <= 1 : task != Task::ranking || label >= 0;
}

constexpr std::array kValidLabels = {"from 0 to 1", "finite", "a class's number", "0 or more", "finite"};

}  // namespace

struct Metrics::State {
  Task task;
  Index top;
  Index examples = 0;
  Index not_finite = 0;
  std::string first_bad_row;  // reported by `finish`, on every rank
  detail::ExactSum loss;
  detail::ExactSum label_squares;
  std::array<Sums, kBins> bins;
  detail::AucCollector ranked;
  std::string disk_failure;  // reported by `finish` too

  detail::ExactSum right;
  std::vector<detail::ExactSum> by_class;

  template <class Row>
  void rank(const Row& row) {
    try {
      if (disk_failure.empty()) ranked.add(row);
    } catch (const Error& error) {
      disk_failure = error.what();
    }
  }

  void add(std::span<const float> outputs, float label, float weight) {
    const float output = outputs.front();
    if (task == Task::binary) {
      const detail::Scored row{detail::logistic(output), label > 0.5F ? weight : -weight};
      loss.add(weight * detail::log_loss<double>(output, label));
      bins[static_cast<int>(std::clamp(2 * (output + 10), 0.0F, kBins - 1.0F))].add(weight, row.score, label);
      rank(row);
    } else if (task == Task::regression) {
      loss.add(weight * std::pow(double{output} - label, 2));
      label_squares.add(weight * double{label} * label);
      bins[0].add(weight, output, label);
    } else {
      bins[0].add(weight, 0, 0);
    }
    if (task != Task::multiclass) return;
    loss.add(weight * detail::class_loss(outputs, label));
    right.add(std::ranges::max_element(outputs) - outputs.begin() == static_cast<Index>(label) ? weight : 0);
    by_class.resize(std::max(by_class.size(), outputs.size()));
    by_class[static_cast<Index>(label)].add(weight);
  }

  // A collective.
  double entropy_of_classes(double weight, const Communicator& communicator) {
    by_class.resize(communicator.max(std::ssize(by_class)));
    std::vector<Index> words;
    for (detail::ExactSum& sum : by_class) std::ranges::copy(sum.words(), std::back_inserter(words));
    communicator.sum(words);
    double entropy = 0;
    for (auto next = words.begin(); detail::ExactSum & sum : by_class) {
      next = std::ranges::copy_n(next, std::ssize(sum.words()), sum.words().begin()).in;
      if (const double share = sum.value() / weight; share > 0) entropy -= share * std::log(share);
    }
    return entropy;
  }
};

Metrics::Metrics(Task task, Index top) : state_(std::make_unique<State>(State{task, top})) {}
Metrics::Metrics(Metrics&&) noexcept = default;
Metrics& Metrics::operator=(Metrics&&) noexcept = default;
Metrics::~Metrics() = default;

void Metrics::add(const Tensor& outputs, const Tensor& labels, const Tensor& weights, const Tensor& groups) {
  const bool may_be_wide = state_->task == Task::multiclass || state_->task == Task::other;
  const Index count = labels.size(),
              width = may_be_wide ? std::max<Index>(1, outputs.size() / std::max<Index>(count, 1)) : 1;
  if (state_->task == Task::ranking && !groups.defined()) fail("metrics: ranking needs groups");
  if (outputs.size() != count * width || (weights.defined() && weights.size() != count) ||
      (groups.defined() && groups.size() != count)) {
    fail("metrics: {} outputs need as many labels, weights and groups", outputs.size() / width);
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
    const std::span<const float> row = output_values.span<float>().subspan(i * width, width);
    const float label = label_values.data<float>()[i], weight = weight_values.data<float>()[i];
    if (!std::ranges::all_of(row, [](float output) { return std::isfinite(output); })) {
      ++state.not_finite;
    } else if (!is_valid(state.task, label, weight, width)) {
      if (state.first_bad_row.empty())
        state.first_bad_row = fmt::format("label {} and weight {}", label, weight);
    } else if (weight > 0) {
      state.add(row, label, weight);
      if (groups.defined() && !may_be_wide)
        state.rank(detail::RankedRow{group_values.data<Index>()[i], row.front(), label, weight});
    }
  }
}

Scores Metrics::finish(const Communicator& communicator) {
  const detail::CallName call("Metrics::finish");
  const std::unique_ptr<State> state = std::move(state_);
  *this = Metrics(state->task, state->top);
  if (const Index bad = communicator.sum(state->not_finite); bad > 0)
    fail("the model's output is not finite for {} rows", bad);
  communicator.together([&] {
    if (!state->disk_failure.empty()) fail("metrics: {}", state->disk_failure);
    if (state->first_bad_row.empty()) return;
    fail("metrics: a row has {}; a label must be {}, and a weight finite and not negative",
         state->first_bad_row, kValidLabels.at(static_cast<std::size_t>(state->task)));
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
  const detail::GroupScores groups = state->ranked.by_group(state->top, communicator);
  scores.ndcg = groups.ndcg;
  if (state->task == Task::binary) scores.group_auc = groups.auc;
  if (const double weight = total.weight.value(); weight > 0 && state->task == Task::ranking) {
    scores.loss = groups.loss / weight;
    scores.constant_loss = groups.constant_loss / weight;
  } else if (weight > 0 && state->task == Task::multiclass) {
    communicator.sum(state->right.words());
    scores.accuracy = state->right.value() / weight;
    scores.constant_loss = state->entropy_of_classes(weight, communicator);
  }
  return scores;
}

}  // namespace shardgrad
