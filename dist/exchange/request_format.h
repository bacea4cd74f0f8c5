#pragma once

// The message in which a rank asks one peer for rows. Every entry is an int64.
//
//   +----------+--------------------+------------------------------------------+-------+
//   | subtrees | their first blocks | by table: run starts, ids, (occurrences) | votes |
//   +----------+--------------------+------------------------------------------+-------+
//
// The sender cuts its blocks into subtrees of the tree over block numbers, often just one. A run is the
// distinct ids of one subtree for one of the peer's lanes. An owner's lanes are its stripes, and a relay's
// are those of all the owners that it speaks to. Runs go subtree by subtree, and within one lane by lane.
// With two of each:
//
//   run starts      0          2          3          3          6
//   ids             17 4       9                     4 30 9
//                   subtree 0  subtree 0  subtree 1  subtree 1
//                   lane 0     lane 1     lane 0     lane 1
//
// A table that admits or evicts by frequency adds how often each id occurs. Every peer gets the votes, and
// adds them up. A rank that has failed sends nothing else.
//
// The rows come back, and their gradients go out, without ids or lengths: one message for each table, in the
// order of its ids here. Rows that are stored in 16 bits travel so.

#include <functional>

#include "shardgrad/dist/exchange/block_sums.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// A rank's messages, and where the rows that they ask for will lie: by peer, in the order of the ids.
class Outbox {
 public:
  /// Where a run is to be written.
  struct Run {
    std::uint32_t place;
    Index* ids;
    Index* occurrences;  ///< null unless the table counts them
  };
  /// A destination is a peer times the number of lanes, plus a lane.
  using Length = std::function<Index(std::size_t table, std::size_t subtree, Index destination)>;

  /// Leaves only messages without content.
  void clear(int peers);
  /// Writes all but the runs.
  void lay_out(std::span<Table* const> tables, int lanes, std::span<const Subtree> subtrees,
               const Length& length);
  /// Threads may fill different runs at once.
  Run run(std::size_t table, std::size_t subtree, Index destination);

  std::vector<std::vector<Index>> messages;     ///< by peer
  std::vector<std::vector<Index>> peer_starts;  ///< by table: the place of each peer's first row, and the end
  std::vector<Index> places;                    ///< by table: that end, and any spare ones

 private:
  struct Section {
    Index offset;  // of its run starts
    bool is_counted;
  };

  Index lanes_ = 1, runs_ = 0;
  std::vector<Section> sections_;  // by table, then peer
};

/// The distinct ids of one subtree of blocks for one lane.
struct IdRun {
  Index first_block;
  std::span<const Index> ids;
  std::span<const Index> occurrences;  ///< of each id; empty unless the table counts them
  Index place;                         ///< of the first one's row, among those of the rank that serves it
};

/// What a message asks of one table.
struct TableRequest {
  IdRun run(std::size_t subtree, int lane) const;

  std::span<const Index> first_blocks, starts, ids, occurrences;
  int lanes;
  Index place = 0;
};

std::vector<TableRequest> read_request(std::span<const Index> message, std::span<Table* const> tables,
                                       int lanes);

}  // namespace shardgrad::detail
