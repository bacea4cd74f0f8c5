#include "shardgrad/autograd/tape.h"

#include <atomic>

#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/elementwise.h"

namespace shardgrad {
namespace {

thread_local Tape* current_tape = nullptr;
std::atomic<std::uint64_t> tapes_made = 0, plain_seed = 0, plain_tapes_made = 0;

// Writes over whichever operand nobody else holds.
Tensor accumulate(Tensor sum, Tensor term) {
  if (!sum.defined()) return term;
  Tensor out = sum.unique() ? sum : term.unique() ? term : Tensor::empty(sum.shape(), sum.dtype());
  with_floating("gradient", out.dtype(),
                [&]<class T>() { detail::add(sum.data<T>(), term.data<T>(), out.size(), out.data<T>()); });
  return out;
}

}  // namespace

Tape::Tape() : Tape(Random(plain_seed).fork(plain_tapes_made++)) {}

Tape::Tape(Random random, Index first_example, Checking checking)
    : outer_(std::exchange(current_tape, this)),
      serial_(++tapes_made),
      random_(random),
      first_example_(first_example) {
  constexpr std::size_t kUsualNodes = 32;
  graph_.reserve(kUsualNodes);
  nodes_.reserve(kUsualNodes);
  if (checking == Checking::checked) trace_.emplace(detail::Trace::Of::values);
}

Tape::~Tape() { current_tape = outer_; }

Tape* Tape::current() { return current_tape; }

NoGradientScope::NoGradientScope() : hidden_(std::exchange(current_tape, nullptr)) {}
NoGradientScope::~NoGradientScope() { current_tape = hidden_; }

Var Tape::append(GraphNode description, Node node, Tensor value) {
  Var var(std::move(value));
  var.tape_ = serial_;
  var.node_ = static_cast<int>(nodes_.size());
  if (detail::Trace::current() != nullptr) description.layer = detail::Trace::current_layer();
  graph_.push_back(std::move(description));
  nodes_.push_back(std::move(node));
  return var;
}

Var Tape::watch(Tensor value) { return detail::TapeAccess::watch(*this, nullptr, "", std::move(value)); }

void Tape::backward(const Var& loss, double scale) {
  if (finished_) fail("backward: this tape has already been run backward");
  const int last = node_of(loss);
  if (last < 0) detail::fail_off_tape();
  finished_ = true;
  loss_ = loss.value();
  detail::Trace* trace = detail::Trace::current();
  nodes_[last].gradient = Tensor::full(loss.shape(), scale, loss.dtype());
  for (int i = last; i >= 0; --i) {
    Node& node = nodes_[i];
    // Letting go at once hands memory that is still in cache to the next gradient.
    const Backward step = std::exchange(node.backward, nullptr);
    const Tensor upstream = node.keeps_gradient ? node.gradient : std::exchange(node.gradient, {});
    if (!step || !upstream.defined()) continue;
    step(upstream, InputGradients(*this, graph_[i]));
    if (trace != nullptr) trace->charge(graph_[i].op, graph_[i].layer, &detail::Trace::Seconds::backward);
  }
}

Tensor Tape::gradient(const Var& watched) const {
  const int node = node_of(watched);
  if (node < 0 || !nodes_[node].keeps_gradient)
    fail(
        "gradient: this tape does not watch the value. Give it the result of watch(); a variable's gradient "
        "is gradient_of(tape, variable)");
  if (!finished_) fail("gradient: call backward first");
  return nodes_[node].gradient.defined() ? nodes_[node].gradient
                                         : Tensor::zeros(watched.shape(), watched.dtype());
}

void InputGradients::add(std::size_t input, Tensor gradient) const {
  if (input >= nodes_.size())
    fail("{}: a gradient for input {}, but the op has {} inputs", op_->op, input, nodes_.size());
  if (!wants(input)) return;
  const GraphNode& expected = tape_->graph_[nodes_[input]];
  if (gradient.shape() != expected.shape || gradient.dtype() != expected.dtype) {
    fail("{}: the gradient of input {} is {} {}, but the input is {} {}", op_->op, input,
         to_string(gradient.dtype()), to_string(gradient.shape()), to_string(expected.dtype),
         to_string(expected.shape));
  }
  Tensor& sum = tape_->nodes_[nodes_[input]].gradient;
  sum = accumulate(std::move(sum), std::move(gradient));
  if (detail::Trace* trace = detail::Trace::current()) trace->gave_gradient(op_->op, op_->layer, sum);
}

Var record(std::string_view op, Tensor value, std::span<const Var> inputs, Backward backward) {
  Tape* tape = current_tape;
  if (tape != nullptr && tape->finished_) return value;
  if (detail::Trace* trace = detail::Trace::current()) trace->computed(op, value, inputs);
  if (tape == nullptr) return value;
  std::vector<int> nodes;
  nodes.reserve(inputs.size());
  for (const Var& input : inputs) nodes.push_back(tape->node_of(input));
  if (std::ranges::all_of(nodes, [](int node) { return node < 0; })) return value;
  GraphNode description{std::string(op), {}, value.shape(), value.dtype(), std::move(nodes)};
  return tape->append(std::move(description), {.backward = std::move(backward)}, std::move(value));
}

namespace detail {

void seed_plain_tapes(Random stream) {
  plain_seed = stream.bits(0);
  plain_tapes_made = 0;
}

void fail_off_tape() {
  fail(
      "the loss is not on the tape, so nothing would learn. Make the tape before the loss, and compute that "
      "from trainable variables or watched values");
}

bool TapeAccess::backward(Tape& tape, const Var& loss, double scale) {
  const bool is_on_tape = holds(tape, loss);
  if (is_on_tape || tape.finished_) tape.backward(loss, scale);
  tape.finished_ = true;
  return is_on_tape;
}

std::uint64_t TapeAccess::last_serial() { return tapes_made; }

bool TapeAccess::is_result_of(const Tape& tape, const Var& var, std::string_view op) {
  return tape.node_of(var) >= 0 && tape.graph_[tape.node_of(var)].op == op;
}

Var TapeAccess::watch(Tape& tape, const void* source, std::string_view name, Tensor value, Tensor rows) {
  if (!is_floating(value.dtype())) fail_not_floating("watch", value.dtype());
  if (tape.finished_) return value;
  GraphNode description{"variable", std::string(name), value.shape(), value.dtype(), {}};
  if (source != nullptr && !rows.defined()) {
    for (const auto& [known_source, var] : tape.whole_sources_) {
      if (known_source == source) return var;
    }
  }
  if (Trace* trace = Trace::current()) trace->read_variable(name, value);
  const bool whole = !rows.defined();
  Var var = tape.append(std::move(description),
                        {.keeps_gradient = true, .source = source, .source_rows = std::move(rows)},
                        std::move(value));
  if (source != nullptr && whole) tape.whole_sources_.emplace_back(source, var);
  return var;
}

Var TapeAccess::placeholder(Tape& tape, std::string_view name, const Shape& shape, DType dtype) {
  return tape.append({"variable", std::string(name), shape, dtype, {}}, {}, {});
}

void TapeAccess::keep_gradient(Tape& tape, const Var& var) {
  if (const int node = tape.node_of(var); node >= 0) tape.nodes_[node].keeps_gradient = true;
}

std::vector<SourceGradient> TapeAccess::source_gradients(const Tape& tape) {
  std::vector<SourceGradient> gradients;
  for (const Tape::Node& node : tape.nodes_) {
    if (node.source != nullptr && node.gradient.defined()) {
      gradients.push_back({node.source, node.source_rows, node.gradient});
    }
  }
  return gradients;
}

}  // namespace detail
}  // namespace shardgrad
