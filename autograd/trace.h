#pragma once

// Watching ops as they run: which one first made a value that is not finite, and how long each took.

#include <chrono>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "shardgrad/core/tensor.h"

namespace shardgrad {

class Var;

/// While it lives, errors and profiles give this name to the ops of its thread. The text must outlive it.
class LayerScope {
 public:
  explicit LayerScope(std::string_view name);
  LayerScope(const LayerScope&) = delete;
  LayerScope& operator=(const LayerScope&) = delete;
  ~LayerScope();

 private:
  std::string_view outer_;
};

namespace detail {

/// Hears of this thread's ops while it lives, with or without a tape.
class Trace {
 public:
  enum class Of : std::uint8_t { values, times };
  struct Seconds {
    double forward = 0, backward = 0;
  };
  /// By layer and op.
  using Times = std::map<std::pair<std::string, std::string>, Seconds>;

  explicit Trace(Of kind);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Null if there is none.
  static Trace* current();
  static std::string_view current_layer();

  void computed(std::string_view op, const Tensor& value, std::span<const Var> inputs);
  void read_variable(std::string_view name, const Tensor& value);
  void gave_gradient(std::string_view op, std::string_view layer, const Tensor& gradient);
  /// Gives the time since the last call to this op.
  void charge(std::string_view op, std::string_view layer, double Seconds::* pass);

  /// For a message: what made this value not finite, or failing that a gradient. Empty if neither is known.
  std::string cause(const Tensor& value = {}) const;
  const Times& times() const { return times_; }

 private:
  struct Spoiled {
    Tensor value;  // held, so that no other gets its address
    std::string cause;
  };

  Of kind_;
  Trace* outer_;
  // A cause passes from input to result, so an infinity that a softmax or `where` has absorbed is not blamed.
  std::unordered_map<const std::byte*, Spoiled> spoiled_;
  std::string backward_cause_;
  Times times_;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

}  // namespace detail
}  // namespace shardgrad
