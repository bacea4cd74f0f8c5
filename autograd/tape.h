#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shardgrad/autograd/trace.h"
#include "shardgrad/core/random.h"
#include "shardgrad/core/tensor.h"

namespace shardgrad {

class Tape;

/// A value, and where it stands on the tape that recorded it. To any other tape it is a constant.
class Var {
 public:
  Var() = default;
  /// A constant.
  Var(Tensor value) : value_(std::move(value)) {}

  bool defined() const { return value_.defined(); }
  const Tensor& value() const { return value_; }
  const Shape& shape() const { return value_.shape(); }
  DType dtype() const { return value_.dtype(); }

 private:
  friend class Tape;
  Tensor value_;
  std::uint64_t tape_ = 0;
  int node_ = -1;
};

inline std::string to_string(const Var& x) { return to_string(x.value()); }
inline std::ostream& operator<<(std::ostream& out, const Var& x) { return out << x.value(); }

/// An op or a source on a tape. It holds no values.
struct GraphNode {
  std::string op;    ///< "variable" for a source
  std::string name;  ///< of a source
  Shape shape;
  DType dtype = DType::float32;
  std::vector<int> inputs;  ///< positions in the graph; -1 for a constant
  std::string layer;        ///< only where ops are traced
};

/// Takes the gradients of an op's inputs, which are numbered as they were given to `record`.
class InputGradients {
 public:
  /// False for a constant, whose gradient need not be computed.
  bool wants(std::size_t input) const { return nodes_[input] >= 0; }
  /// The gradient must have the input's shape and type. It is ignored if not wanted.
  void add(std::size_t input, Tensor gradient) const;

 private:
  friend class Tape;
  InputGradients(Tape& tape, const GraphNode& op) : tape_(&tape), op_(&op), nodes_(op.inputs) {}
  Tape* tape_;
  const GraphNode* op_;
  std::span<const int> nodes_;
};

/// Given the gradient of an op's value, hands over those of its inputs.
using Backward = std::function<void(const Tensor& upstream, const InputGradients& inputs)>;

/// Makes `value` the result of an op, which is recorded if this thread has a tape and an input is on it.
/// Every built-in op goes through this call.
Var record(std::string_view op, Tensor value, std::span<const Var> inputs, Backward backward);
inline Var record(std::string_view op, Tensor value, std::initializer_list<Var> inputs, Backward backward) {
  return record(op, std::move(value), std::span(inputs.begin(), inputs.size()), std::move(backward));
}

namespace detail {

/// The gradient of a variable, or of its rows `indices` if these are defined.
struct SourceGradient {
  const void* source;
  Tensor indices;
  Tensor values;
};

struct TapeAccess;

}  // namespace detail

/// While a tape lives, it records the ops of the thread that made it. An inner tape hides an outer one.
class Tape {
 public:
  /// Random ops draw from a stream of this tape's own, which follows the rank, and the seed and step of the
  /// store that is being trained.
  Tape();
  /// Random ops draw from `random`, and take row 0 of their input to be example `first_example`.
  /// Unless it is `unchecked`, it looks at each result, so that an error can name the op that spoiled a
  /// gradient.
  enum class Checking : std::uint8_t { checked, unchecked };
  explicit Tape(Random random, Index first_example = 0, Checking checking = Checking::checked);
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// Null if this thread records nothing.
  static Tape* current();

  /// A value whose gradient is wanted. Variables need no such call.
  Var watch(Tensor value);

  /// Computes the gradients of `scale` times the sum of the elements of `loss`. Once for each tape. Throws if
  /// `loss` is not on it.
  void backward(const Var& loss, double scale = 1);

  /// The gradient of a watched value after `backward`: zeros if the loss does not depend on it.
  Tensor gradient(const Var& watched) const;

  const std::vector<GraphNode>& graph() const { return graph_; }

  /// A stream for one random op.
  /// Index it by `first_example() + row`, so that results ignore how a batch is cut.
  Random next_random() { return random_.fork(random_ops_++); }
  Index first_example() const { return first_example_; }

 private:
  friend class InputGradients;
  friend struct detail::TapeAccess;
  friend Var record(std::string_view, Tensor, std::span<const Var>, Backward);

  struct Node {
    Backward backward;
    Tensor gradient;
    bool keeps_gradient = false;
    const void* source = nullptr;
    Tensor source_rows;
  };

  Var append(GraphNode description, Node node, Tensor value);
  int node_of(const Var& var) const { return var.tape_ == serial_ ? var.node_ : -1; }

  std::vector<GraphNode> graph_;
  std::vector<Node> nodes_;
  std::vector<std::pair<const void*, Var>> whole_sources_;
  Tape* outer_;
  std::uint64_t serial_;
  Random random_;
  Index first_example_;
  std::uint64_t random_ops_ = 0;
  bool finished_ = false;
  std::optional<detail::Trace> trace_;
  Tensor loss_;
};

/// While it lives, this thread records nothing, and so `dropout` and `BatchNorm` act as in scoring.
class NoGradientScope {
 public:
  NoGradientScope();
  NoGradientScope(const NoGradientScope&) = delete;
  NoGradientScope& operator=(const NoGradientScope&) = delete;
  ~NoGradientScope();

 private:
  Tape* hidden_;
};

}  // namespace shardgrad

template <>
struct fmt::formatter<shardgrad::Var> : shardgrad::detail::FormatsAsText {};
