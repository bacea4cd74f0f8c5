#pragma once

// What all trainers have in common: where a run is kept, what it starts from, and who hears from it.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardgrad/core/defaulted.h"
#include "shardgrad/core/dtype.h"

namespace shardgrad {

/// A share of the rows, or a span of time such as "7d".
struct HoldoutSize {
  HoldoutSize(double of_rows = 0) : share(of_rows) {}
  HoldoutSize(int of_rows) : share(of_rows) {}
  HoldoutSize(const char* of_time) : span(of_time) {}
  bool operator==(const HoldoutSize&) const = default;

  double share = 0;
  std::string span;
};

/// Each is the flag that has its name.
struct RunOptions {
  std::string out;  ///< without it nothing is saved
  bool resume = false;
  bool accept_changes = false;
  std::optional<std::string> continue_from, warm_start;
  Defaulted<std::vector<std::string>> warm_start_only;
  std::optional<Index> checkpoint_every, log_every;
  Defaulted<Index> keep = Default{2};
  std::optional<Index> threads;  ///< for the length of the call; by default `thread_count()`
  std::optional<Index> partitions;
  bool profile = false;
  bool strict = false;
  std::optional<std::string> plugin;
  std::optional<Index> pause_after;
  bool checks_gradients = false;  ///< no flag: the command check-gradients
  bool is_temporary = false;      ///< no flag: the caller will delete `out`, so no message offers to resume
};

/// Means over the steps of this call. Times are this rank's, and traffic is the busiest rank's.
struct StepProfile {
  /// In milliseconds, summed over the threads.
  struct Op {
    std::string layer, op;
    double forward = 0, backward = 0;
  };

  std::vector<std::pair<std::string, double>> milliseconds;  ///< by phase
  double bytes = 0;
  double messages = 0;
  std::vector<Op> ops;  ///< the slowest first
};

/// What tells runs of other code or data apart.
struct Provenance {
  std::string program_hash;                 ///< several, joined by +, if the run was resumed by other code
  std::map<std::string, std::string> data;  ///< a fingerprint, by the setting that names it
};

/// Hears from a call that trains or scores, on the thread that made it. This base ignores everything.
///
/// Every rank's observer is told the same, except that a warning about one rank's files reaches only that
/// rank. No function may call a collective.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  /// Something that was done as asked, such as which variables a warm start took.
  virtual void note(std::string_view /*message*/) {}
  /// Something that is allowed but probably unwanted.
  virtual void warning(std::string_view /*message*/) {}
  /// Asked before each batch, and several times a second during other long work. If any rank's says yes, all
  /// stop, and a run with a folder saves first.
  virtual bool stop_requested() noexcept { return false; }
};

}  // namespace shardgrad
