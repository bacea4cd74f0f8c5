#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/row_view.h"

namespace shardgrad {

/// State that a rule keeps beside the weights. It lives in the variable, and so goes into checkpoints.
struct Slot {
  std::string name;
  double initial = 0;
  bool per_row = false;  ///< one value for a row instead of one for each weight
};

struct UpdateStep {
  double rate;  ///< the rule's, times the schedule
  Index step;   ///< counted from 1, without the steps of the store's other optimizers
};

/// One row (axis 0) of a table or of a dense tensor, with its summed gradient.
template <class T>
struct RowUpdate {
  std::span<T> weights;
  std::span<const T> gradient;
  std::span<const std::span<T>> slots;  ///< in the order of the rule's `slots()`
};

/// A whole replicated variable as a matrix [rows, the rest], with its summed gradient. A rule assigns the new
/// weights and slots.
struct MatrixUpdate {
  Var weights, gradient;
  std::vector<Var> slots;
};

namespace detail {

/// Row `rows[i]` of each column is to be updated with row `gradient_rows[i]` of `gradients`.
struct RowBatch {
  std::span<const RowView> columns;  ///< the weights, then the rule's slots
  RowNumbers rows;
  RowView gradients;
  RowNumbers gradient_rows;
};

void update_whole(const RowBatch& batch, const std::function<void(MatrixUpdate&)>& update);

template <class T, class R>
void update_each_row(const R& rule, const UpdateStep& step, const RowBatch& batch) {
  const auto span_of = [](const RowView& view, Index row) {
    return std::span(view.row_as<T>(row), view.width);
  };
  std::vector<std::span<T>> slots(batch.columns.size() - 1);
  for (std::size_t i = 0; i < batch.rows.size(); ++i) {
    for (std::size_t s = 0; s < slots.size(); ++s) slots[s] = span_of(batch.columns[s + 1], batch.rows[i]);
    rule.update(step, RowUpdate<T>{span_of(batch.columns[0], batch.rows[i]),
                                   span_of(batch.gradients, batch.gradient_rows[i]), slots});
  }
}

}  // namespace detail

/// Any update rule: a built-in one, or a struct with
///
///     double rate;
///     std::vector<Slot> slots() const;
///     template <class T> void update(const UpdateStep&, const RowUpdate<T>&) const;  // float and double
///
/// or, in place of that, `void update_matrix(const UpdateStep&, MatrixUpdate&) const` for dense weights.
///
/// Threads call `update` at the same time, on different rows. An optional `void check() const` may throw.
class Rule {
 public:
  template <class R>
    requires(!std::is_same_v<R, Rule>) && requires(const R& rule) { rule.slots(); }
  Rule(const R& rule)
      : rate_(rule.rate),
        slots_(rule.slots()),
        takes_matrices_(requires { &R::update_matrix; }),
        apply_([rule](const UpdateStep& step, const detail::RowBatch& batch) {
          if constexpr (requires { rule.update_batch(step, batch); }) {
            rule.update_batch(step, batch);
          } else if constexpr (requires { &R::update_matrix; }) {
            detail::update_whole(batch, [&](MatrixUpdate& matrix) { rule.update_matrix(step, matrix); });
          } else {
            with_floating("update", batch.gradients.dtype,
                          [&]<class T>() { detail::update_each_row<T>(rule, step, batch); });
          }
        }) {
    if constexpr (requires { rule.check(); }) rule.check();
  }

  double rate() const { return rate_; }
  Rule at_rate(double other) const {
    Rule changed = *this;
    changed.rate_ = other;
    return changed;
  }
  const std::vector<Slot>& slots() const { return slots_; }
  bool takes_matrices() const { return takes_matrices_; }

  /// For Shardgrad's own optimizer.
  void apply(const UpdateStep& step, const detail::RowBatch& batch) const { apply_(step, batch); }

 private:
  double rate_;
  std::vector<Slot> slots_;
  bool takes_matrices_;
  std::function<void(const UpdateStep&, const detail::RowBatch&)> apply_;
};

}  // namespace shardgrad
