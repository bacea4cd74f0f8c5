#pragma once

#include <vector>

#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// What one block wants of one table.
struct BlockRequest {
  std::vector<Tensor> declared;
  std::vector<Index> distinct;              ///< in order of first appearance
  std::vector<std::uint32_t> numbers;       ///< of each declared id, its place in `distinct`
  std::vector<std::uint32_t> destinations;  ///< of each distinct id; see `Table::route`
  std::vector<std::uint32_t> counts;        ///< of distinct ids, by destination
};

/// The ids that a rank's blocks will look up in one step. Collecting them needs no other rank and reads no
/// row, so it can be done while an earlier step is still to run. Reusing one avoids allocation.
///
/// Functions that take a block may run for different blocks at once.
class Requests {
 public:
  /// Tables are the same on every rank; the number of blocks is this rank's own.
  void begin(std::vector<Table*> tables, Index blocks);
  /// `ids` are int64.
  void declare(Index block, const Table& table, const Tensor& ids);
  /// Deduplicates a block's ids and finds their owners. Throws for an id outside a fixed table.
  void route(Index block);

  const std::vector<Table*>& tables() const { return tables_; }
  std::size_t number_of(const Table& table) const;
  Index blocks() const { return blocks_; }
  const BlockRequest& of(Index block, std::size_t table) const {
    return requests_[block * tables_.size() + table];
  }

 private:
  std::vector<Table*> tables_;
  Index blocks_ = 0;
  std::vector<BlockRequest> requests_;  // by block, then table
};

}  // namespace shardgrad::detail
