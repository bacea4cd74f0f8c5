#pragma once

// The message in which a rank asks one owner for rows. Every entry is an int64.
//
//   +--------+-------------+-----+-------------+----------------+-----+----------------+
//   | blocks | run lengths | ... | run lengths | ids of table 0 | ... | ids of table T |
//   |        | of table 0  |     | of table T  | [occurrences]  |     | [occurrences]  |
//   +--------+-------------+-----+-------------+----------------+-----+----------------+
//
// A run is the distinct ids of one of the sender's blocks that fall to one of the owner's stripes. Lengths
// and ids both go block by block, and within a block stripe by stripe. With two blocks and two stripes:
//
//   run lengths     2        1        0        3
//   ids             17 4     9                 4 30 9
//                   block 0  block 0  block 1  block 1
//                   stripe 0 stripe 1 stripe 0 stripe 1
//
// A table that admits or evicts by frequency sends, after all its ids, how often each occurs in its block.
//
// The rows come back, and their gradients go out, without ids or lengths: one message for each table, in the
// order of its ids here.

#include <functional>

#include "shardgrad/dist/exchange/requests.h"

namespace shardgrad::detail {

/// Where the rows of one block and table will be among all that this rank asks of the table. Those are in the
/// order of the messages: by owner, then block, then stripe.
struct Placement {
  std::vector<std::uint32_t> run_starts;  ///< by destination
  std::vector<std::uint32_t> of_distinct;
  std::vector<std::uint32_t> of_declared;
};

/// Writes a rank's messages to all owners. Reusing one avoids allocation.
class RequestWriter {
 public:
  /// `requests` has at least one table.
  void write(const Requests& requests);

  /// By owner.
  std::vector<std::vector<Index>>& messages() { return messages_; }
  const Placement& placement(Index block, std::size_t table) const { return sections_[table].blocks[block]; }
  /// The place of each owner's first row, and the end.
  const std::vector<Index>& owner_starts(std::size_t table) const { return sections_[table].owner_starts; }

 private:
  // One table's part of the messages.
  struct Section {
    std::vector<Index> owner_starts;
    std::vector<Index> id_offsets;  // within each owner's message
    std::vector<Placement> blocks;
  };

  void place_runs(const Requests& requests, std::size_t table);
  void write_lengths(const Requests& requests, int owner);
  void write_ids(const Requests& requests, Index block, std::size_t table);

  int ranks_ = 1;
  int stripes_ = 1;
  std::vector<Section> sections_;
  std::vector<std::vector<Index>> messages_;
};

/// A run as its owner finds it in a message.
struct ReceivedRun {
  std::size_t table;
  int stripe;
  std::span<const Index> ids;
  std::span<const Index> occurrences;  ///< empty unless the table counts them
};

/// Visits the runs of a message in order.
void read_request(std::span<const Index> message, std::span<Table* const> tables,
                  const std::function<void(const ReceivedRun&)>& visit);

}  // namespace shardgrad::detail
