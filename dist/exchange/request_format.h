#pragma once

// The message in which a rank asks one owner for rows. Every entry is an int64.
//
//   +----------+--------------------+-----------------------+----------------+-------+
//   | subtrees | their first blocks | run lengths, by table | runs, by table | votes |
//   +----------+--------------------+-----------------------+----------------+-------+
//
// The sender cuts its blocks into subtrees of the tree over block numbers, often just one. A run is the
// distinct ids of one subtree that fall to one of the owner's stripes. Lengths and ids both go subtree by
// subtree, and within one stripe by stripe. With two subtrees and two stripes:
//
//   run lengths     2          1          0          3
//   ids             17 4       9                     4 30 9
//                   subtree 0  subtree 0  subtree 1  subtree 1
//                   stripe 0   stripe 1   stripe 0   stripe 1
//
// A table that admits or evicts by frequency follows each run with how often its ids occur. Every rank gets
// every rank's votes, and adds them.
//
// The rows come back, and their gradients go out, without ids or lengths: one message for each table, in the
// order of its ids here.

#include <functional>

#include "shardgrad/dist/exchange/block_sums.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// The distinct ids of one subtree of blocks for one stripe.
struct IdRun {
  Index first_block;
  std::span<const Index> ids;
  std::span<const Index> occurrences;  ///< of each id; empty unless the table counts them
};

/// Writes a message without its votes. `runs` are the owner's, by table, then subtree, then stripe.
void write_request(std::span<const Subtree> subtrees, std::span<const IdRun> runs,
                   std::vector<Index>& message);

/// Visits the runs of a message in order.
void read_request(std::span<const Index> message, std::span<Table* const> tables,
                  const std::function<void(std::size_t table, int stripe, const IdRun&)>& visit);

}  // namespace shardgrad::detail
