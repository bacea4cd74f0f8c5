#pragma once

#include <vector>

#include "shardgrad/dist/exchange/reduce_plan.h"
#include "shardgrad/dist/exchange/request_format.h"

namespace shardgrad::detail {

enum class Gradients : std::uint8_t { wanted, none };

struct PlaceRange {
  std::uint32_t first, count;
};

/// What one block wants of one table.
struct BlockRequest {
  std::vector<Tensor> declared;

  // Once it is routed. Places are rows of a working set.
  std::vector<std::uint32_t> value_places;     ///< of the declared ids
  std::vector<std::uint32_t> gradient_places;  ///< likewise; none if they are the same
  std::vector<PlaceRange> own_gradients;       ///< all in which the block adds
};

/// What one subtree of blocks wants of one table. The first block that has an id adds its gradient in the
/// place from which it is sent, and the others in spare places.
struct SubtreeRequest {
  std::vector<std::uint32_t> run_lengths;  ///< by destination; see `Outbox`
  std::uint32_t spare_place = 0;
  ReducePlan reductions;

  // Ids are numbered in order of appearance.
  std::vector<Index> ids;                   ///< distinct, by number
  std::vector<std::uint32_t> destinations;  ///< by number
  std::vector<std::uint32_t> seen_after;    ///< how many numbers there are after each block
};

/// The ids that a rank's blocks will look up in one step. Collecting them needs no other rank and reads no
/// row, so it can be done while an earlier step is still to run. Reusing one avoids allocation.
///
/// Functions that take a block count this rank's, and may run for different blocks at once.
class Requests {
 public:
  /// Tables are the same on every rank, and so is the number of all ranks' blocks.
  void begin(const Context& context, std::vector<Table*> tables, Index all_blocks);
  /// `ids` are int64.
  void declare(Index block, const Table& table, const Tensor& ids);
  /// Deduplicates all ids, gives them places, and writes the messages. Throws for an id outside a fixed
  /// table.
  void route(Gradients gradients = Gradients::wanted);

  const std::vector<Table*>& tables() const { return tables_; }
  std::size_t number_of(const Table& table) const;
  Index all_blocks() const { return all_blocks_; }
  Index blocks() const { return mine_.end - mine_.begin; }
  const BlockRequest& of(Index block, std::size_t table) const {
    return blocks_[block * tables_.size() + table];
  }
  std::span<const SubtreeRequest> subtrees(std::size_t table) const { return by_table_[table]; }
  /// Whether gradients are added along the tree, or else left to right. It depends on the tables alone.
  bool adds_by_tree() const { return adds_by_tree_; }
  /// The largest groups of some blocks whose gradients may be added ahead of the others.
  std::vector<Subtree> subtrees_over(Subtree blocks) const;

  /// For the near hop.
  Outbox& outbox() { return outbox_; }

 private:
  BlockRequest& at(Index block, std::size_t table) { return blocks_[block * tables_.size() + table]; }
  std::vector<BlockRequest*> blocks_in(std::size_t subtree, std::size_t table);
  void add_spare_places(std::size_t table);

  std::vector<Table*> tables_;
  int lanes_ = 1;
  Index all_blocks_ = 0;
  bool adds_by_tree_ = false;
  Subtree mine_{};
  std::vector<Subtree> subtrees_;
  std::vector<BlockRequest> blocks_;  // by block, then table
  std::vector<std::vector<SubtreeRequest>> by_table_;
  Outbox outbox_;
};

}  // namespace shardgrad::detail
