#pragma once

#include "shardgrad/autograd/tape.h"

namespace shardgrad::detail {

/// How variables, which the tape knows only by address, get on to it and collect their gradients.
struct TapeAccess {
  /// The whole of `source`, or its `rows`. Watching the whole again gives the same node.
  static Var watch(Tape& tape, const void* source, std::string_view name, Tensor value, Tensor rows = {});
  /// A source without a value, for ops that store its gradient themselves.
  static Var placeholder(Tape& tape, std::string_view name, const Shape& shape, DType dtype);
  /// Lets `Tape::gradient` answer for the result of an op.
  static void keep_gradient(Tape& tape, const Var& var);
  static bool finished(const Tape& tape) { return tape.finished_; }
  /// In the order watched; sources that the loss does not depend on are left out.
  static std::vector<SourceGradient> source_gradients(const Tape& tape);
};

}  // namespace shardgrad::detail
