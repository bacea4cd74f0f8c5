#pragma once

// A log, spread over the ranks by user and by item.
//
// Users are dealt into lanes by their keys. Lane b fills block b of every batch, so a rank needs only the
// users of its own blocks, and a block's contents do not depend on the number of ranks.

#include "shardgrad/apps/retrieval/data/catalogue.h"
#include "shardgrad/apps/retrieval/data/row_parser.h"

namespace shardgrad::retrieval {

struct User {
  Index key = 0;
  Index first_row = 0;
  std::string token;
  std::vector<Index> features;  ///< those of the latest row
  std::vector<Index> items;     ///< by time, and then in the order of the rows
  Index held_out = 0;           ///< how many of the last items are for validation

  std::span<const Index> kept() const { return std::span(items).first(items.size() - held_out); }
};

struct Log {
  std::vector<User> users;  ///< of this rank's lanes, sorted by key
  std::vector<Item> items;  ///< those that this rank owns, if they were asked for
  Index skipped_rows = 0;
};

struct LogReading {
  LogColumns columns;
  Index lanes = 1;
  bool lists_items = false;
  std::optional<Index> allowed_bad_rows;  ///< nothing where rows cannot be skipped
};

/// A collective, which can be stopped.
Log read_log(const Source& data, const LogReading& reading, const Communicator& world);

/// Holds out each user's last item or, if the log has no times, about a tenth of the user's distinct items.
/// Each keeps at least one row.
void hold_out(std::vector<User>& users, bool has_times);

}  // namespace shardgrad::retrieval
