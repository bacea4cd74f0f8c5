#pragma once

#include "shardgrad/apps/retrieval/config/config.h"
#include "shardgrad/apps/retrieval/data/clock.h"

namespace shardgrad::retrieval {

/// The events to learn from, and those to validate on, which are all new. No user in it is without events.
struct Split {
  std::vector<User> kept, later;
  std::optional<double> cut;  ///< the latest time that is kept, if time decides
  std::string note;           ///< which rows these are, for people
};

/// The `row_key` of a user's last event, if that is new. Rows of one time may be sorted by item, which a
/// model would learn; so a hash says which of them is the last.
std::optional<Index> last_of(const User& user);

/// A collective. It may find no row to hold out.
Split hold_out(const std::vector<User>& users, const Clock& clock, bool has_dates, const TrainConfig& config,
               const Communicator& world);

/// For a log without times: puts the items that a random holdout would take last among each user's. A stored
/// run's batches follow this order.
void put_held_out_last(std::vector<User>& users);

}  // namespace shardgrad::retrieval
