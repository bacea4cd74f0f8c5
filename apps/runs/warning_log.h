#pragma once

#include <string>
#include <vector>

#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// The warnings of a run or of a scoring call, each once.
class WarningLog {
 public:
  void add(std::string_view message);

  // Collectives, since a warning may have reached only one rank.
  std::vector<std::string> of_all_ranks(const Communicator& world) const;
  /// Throws if there is any, for `strict`.
  void refuse_any(const Communicator& world) const;

 private:
  std::vector<std::string> messages_;
};

}  // namespace shardgrad::detail
