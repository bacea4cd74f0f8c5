#pragma once

#include "shardgrad/io/data/examples.h"

namespace shardgrad::detail {

/// Counts the bad rows of one pass over some data, and throws once there are more than allowed.
struct BadRowCount {
  std::optional<Index> allowed;  ///< nothing where rows cannot be skipped
  Index seen = 0;
  bool warns = true;

  /// A collective. Its message is the same on any rank count.
  void add(const std::vector<BadRow>& found, const Source& data, const Communicator& communicator);
};

}  // namespace shardgrad::detail
