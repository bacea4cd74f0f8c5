#pragma once

// A log, spread over the ranks by user and by item.

#include "shardgrad/apps/retrieval/data/catalogue.h"
#include "shardgrad/apps/retrieval/data/row_parser.h"

namespace shardgrad::retrieval {

/// Rows that are in no history, on all ranks.
struct RowsLeftOut {
  Index bad = 0, without_user = 0, not_taken = 0;
};

struct Log {
  std::vector<User> users;  ///< of this rank's lanes, sorted by key
  std::vector<Item> items;  ///< those that this rank owns, if they were asked for; they are not counted
  RowsLeftOut left_out;
};

struct LogReading {
  LogColumns columns;
  Index lanes = 1;
  bool lists_items = false;
  std::optional<Index> allowed_bad_rows;  ///< nothing where rows cannot be skipped
  Words hidden;                           ///< sorted: the `row_key`s of rows to pass over
};

Index row_key(Index user, const Event& event);

/// A collective, which can be stopped.
Log read_log(const Source& data, const LogReading& reading, const Communicator& world);

}  // namespace shardgrad::retrieval
