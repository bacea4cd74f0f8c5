#pragma once

#include <cstdint>

namespace shardgrad {

/// What a label is.
enum class Task : std::uint8_t {
  binary,
  regression,
  multiclass,  ///< a class's number, for which an output has one logit each
  ranking,     ///< a relevance of 0 or more, which counts only against the others in its group
  other,       ///< of an output that only a model's own loss and metrics can judge
};

}  // namespace shardgrad
