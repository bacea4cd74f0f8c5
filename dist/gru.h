#pragma once

#include "shardgrad/dist/layers.h"

namespace shardgrad {

/// A gated recurrent unit, as PyTorch has it. Its dense layers `input` and `state` each give the reset gate,
/// the update gate and the candidate, side by side.
///
/// Sequences lie one after another as [entries, inputs], marked off by `splits`, and each starts from zeros.
class Gru {
 public:
  Gru(const Scope& vars, Index inputs, Index width);

  /// The state after each entry, [entries, width].
  Var operator()(const Var& entries, const std::vector<Index>& splits) const;
  /// The state after each sequence, [sequences, width].
  Var last(const Var& entries, const std::vector<Index>& splits) const;

 private:
  std::string name_;
  Index width_;
  Dense input_, state_;
};

}  // namespace shardgrad
