#pragma once

// The built-in update rules, with TensorFlow's formulas. `update_batch` is their vectorised form of `update`.

#include "shardgrad/optim/rule.h"

namespace shardgrad {

/// w -= rate g
struct Sgd {
  double rate = 0.01;

  static std::vector<Slot> slots() { return {}; }
  static void update_batch(const UpdateStep& step, const detail::RowBatch& batch);
};

/// m = momentum m + g;  w -= rate m, or for Nesterov's form w -= rate (g + momentum m)
struct Momentum {
  double rate = 0.01;
  double momentum = 0.9;
  bool nesterov = false;

  static std::vector<Slot> slots() { return {{"momentum"}}; }
  void check() const;
  void update_batch(const UpdateStep& step, const detail::RowBatch& batch) const;
};

/// a += g²;  w -= rate g / (√a + ε)
struct Adagrad {
  double rate = 0.01;
  double initial_accumulator = 0.1;
  double epsilon = 1e-10;

  std::vector<Slot> slots() const { return {{"accumulator", initial_accumulator}}; }
  void check() const;
  void update_batch(const UpdateStep& step, const detail::RowBatch& batch) const;
};

/// Adagrad with one accumulator for each row, which takes the mean of its g². It halves a table's memory.
struct RowwiseAdagrad {
  double rate = 0.01;
  double initial_accumulator = 0.1;
  double epsilon = 1e-10;

  std::vector<Slot> slots() const { return {{"row_accumulator", initial_accumulator, true}}; }
  void check() const;
  void update_batch(const UpdateStep& step, const detail::RowBatch& batch) const;
};

/// m = β₁m + (1-β₁)g;  v = β₂v + (1-β₂)g²;
/// w -= rate √(1-β₂ᵗ) / (1-β₁ᵗ) m / (√v + ε), where t is the optimizer's step
struct Adam {
  double rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;

  static std::vector<Slot> slots() { return {{"m"}, {"v"}}; }
  void check() const;
  void update_batch(const UpdateStep& step, const detail::RowBatch& batch) const;
};

/// w -= rate weight_decay w, and then Adam
struct AdamW {
  double rate = 0.001;
  double weight_decay = 0.01;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;

  static std::vector<Slot> slots() { return Adam::slots(); }
  void check() const;
  void update_batch(const UpdateStep& step, const detail::RowBatch& batch) const;
};

/// FTRL-Proximal, with a learning rate power of -1/2.
struct Ftrl {
  double rate = 0.01;
  double initial_accumulator = 0.1;
  double l1 = 0;
  double l2 = 0;
  double beta = 0;
  /// FTRL computes a weight from its slots alone, and so drops the initial value. With this it starts from
  /// there.
  bool keeps_initial_values = false;

  std::vector<Slot> slots() const { return {{"accumulator", initial_accumulator}, {"linear"}}; }
  void check() const;
  void update_batch(const UpdateStep& step, const detail::RowBatch& batch) const;
};

}  // namespace shardgrad
