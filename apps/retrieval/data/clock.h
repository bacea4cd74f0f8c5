#pragma once

#include "shardgrad/apps/retrieval/data/catalogue.h"

namespace shardgrad::retrieval {

/// What the times of events mean.
struct Clock {
  /// Whether they compare between users, in seconds or the log's own numbers. If not, they count the runs.
  bool is_shared = false;
  double now = 0;     ///< the latest
  double span = 0;    ///< back from there to the earliest
  double window = 1;  ///< for which the popular items stay much the same; the scale of all half-lives
  Index strays = 0;   ///< new rows from long after all others, which were moved into the span
};

/// Of a row that is this old. Nothing fades without a half-life.
inline double fading(double age, std::optional<double> half_life) {
  return half_life ? std::exp2(-std::max(0.0, age) / *half_life) : 1;
}

// All of these are collectives.

/// Whether the times of a log that has just been read only number each user's rows.
bool numbers_rows(const std::vector<User>& users, const Communicator& world);

/// Sorted: the times of all new events, or of a sample of them.
std::vector<double> new_times(const std::vector<User>& users, const Communicator& world);
/// Of the events that the model had before this log; minus infinity without any.
double latest_known_time(const std::vector<User>& users, const Communicator& world);

/// Moves the new events from the times that were read to those of a clock, and returns that.
Clock set_clock(std::vector<User>& users, const Catalogue& items, bool is_shared, bool has_dates);

}  // namespace shardgrad::retrieval
