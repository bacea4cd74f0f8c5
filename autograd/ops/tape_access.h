#pragma once

#include "shardgrad/autograd/tape.h"

namespace shardgrad::detail {

/// Tapes that are given no stream draw from this one from now on, each from a branch of its own.
void seed_plain_tapes(Random stream);

[[noreturn]] void fail_off_tape();

/// How variables, which the tape knows only by address, get on to it and collect their gradients.
struct TapeAccess {
  /// The whole of `source`, or its `rows`. Watching the whole again gives the same node.
  static Var watch(Tape& tape, const void* source, std::string_view name, Tensor value, Tensor rows = {});
  /// A source without a value, for ops that store its gradient themselves.
  static Var placeholder(Tape& tape, std::string_view name, const Shape& shape, DType dtype);
  /// Lets `Tape::gradient` answer for the result of an op.
  static void keep_gradient(Tape& tape, const Var& var);
  /// Like `Tape::backward`, but a loss that is not on the tape only makes it return false: one rank or block
  /// may have nothing to learn from.
  static bool backward(Tape& tape, const Var& loss, double scale);
  static bool holds(const Tape& tape, const Var& var) { return tape.node_of(var) >= 0; }
  /// Whether an op of this name gave the value.
  static bool is_result_of(const Tape& tape, const Var& var, std::string_view op);
  static bool has_drawn(const Tape& tape) { return tape.random_ops_ > 0; }
  /// Tapes are numbered from 1, as they are made.
  static std::uint64_t serial(const Tape& tape) { return tape.serial_; }
  static std::uint64_t last_serial();
  /// What a checked tape knows of why a gradient is not finite.
  static std::string cause(const Tape& tape) { return tape.trace_ ? tape.trace_->cause(tape.loss_) : ""; }
  static bool finished(const Tape& tape) { return tape.finished_; }
  /// In the order watched; sources that the loss does not depend on are left out.
  static std::vector<SourceGradient> source_gradients(const Tape& tape);
};

}  // namespace shardgrad::detail
