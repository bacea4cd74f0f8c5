#include "shardgrad/autograd/trace.h"

#include <utility>

#include "shardgrad/autograd/tape.h"
#include "shardgrad/core/kernels/elementwise.h"

namespace shardgrad {
namespace {

thread_local detail::Trace* innermost_trace = nullptr;
thread_local std::string_view innermost_layer;

void enter_layer(std::string_view name) {
  if (innermost_trace != nullptr)
    innermost_trace->charge("other code", innermost_layer, &detail::Trace::Seconds::forward);
  innermost_layer = name;
}

std::string op_in_words(std::string_view op, std::string_view layer) {
  return layer.empty() ? fmt::format("op '{}'", op) : fmt::format("op '{}' in layer '{}'", op, layer);
}

bool is_spoiled(const Tensor& value) {
  return value.defined() && is_floating(value.dtype()) && !with_floating("", value.dtype(), [&]<class T>() {
           return detail::all_finite(value.data<T>(), value.size());
         });
}

}  // namespace

LayerScope::LayerScope(std::string_view name) : outer_(innermost_layer) { enter_layer(name); }
LayerScope::~LayerScope() { enter_layer(outer_); }

namespace detail {

Trace::Trace(Of kind) : kind_(kind), outer_(std::exchange(innermost_trace, this)) {}
Trace::~Trace() { innermost_trace = outer_; }
Trace* Trace::current() { return innermost_trace; }
std::string_view Trace::current_layer() { return innermost_layer; }

void Trace::computed(std::string_view op, const Tensor& value, std::span<const Var> inputs) {
  charge(op, innermost_layer, &Seconds::forward);
  if (kind_ != Of::values || !is_spoiled(value)) return;
  std::string reason = "it began at " + op_in_words(op, innermost_layer);
  for (const Var& input : inputs) {
    if (const auto known = spoiled_.find(input.value().bytes()); known != spoiled_.end()) {
      reason = known->second.cause;
      break;
    }
    if (is_spoiled(input.value())) reason = "it began at an input of " + op_in_words(op, innermost_layer);
  }
  spoiled_.try_emplace(value.bytes(), Spoiled{value, reason});
}

void Trace::read_variable(std::string_view name, const Tensor& value) {
  if (kind_ == Of::values && !name.empty() && is_spoiled(value))
    spoiled_.try_emplace(value.bytes(), Spoiled{value, fmt::format("it began at variable '{}'", name)});
}

void Trace::gave_gradient(std::string_view op, std::string_view layer, const Tensor& gradient) {
  if (kind_ == Of::values && backward_cause_.empty() && is_spoiled(gradient))
    backward_cause_ = "it began in the backward pass of " + op_in_words(op, layer);
}

void Trace::charge(std::string_view op, std::string_view layer, double Seconds::* pass) {
  if (kind_ != Of::times) return;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - since_;
  times_[{std::string(layer), std::string(op)}].*pass += taken.count();
  since_ = std::chrono::steady_clock::now();
}

std::string Trace::cause(const Tensor& value) const {
  const auto found = spoiled_.find(value.bytes());
  return found != spoiled_.end() ? found->second.cause : backward_cause_;
}

}  // namespace detail
}  // namespace shardgrad
