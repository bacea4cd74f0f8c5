#pragma once

#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// A variable of fixed shape. A rank keeps its shards end to end, one tensor for each column.
class FixedTable final : public Table {
 public:
  static constexpr int kEveryRank = -1;

  struct Shard {
    Index offset;
    Index rows;
    int owner;
    Index local_offset = 0;  ///< on its owner
  };

  /// A shard holds no rows of its own.
  struct Containment {
    std::shared_ptr<FixedTable> container;
    Index offset = 0;
  };

  /// Values are unset until `initialize` or `load`.
  FixedTable(Description description, std::vector<Shard> shards, bool split);
  FixedTable(Description description, Containment containment, int owner);

  void initialize(const Initializer& initializer);
  /// Drops this table's rows, and stands for some of another's from now on.
  void become_shard(std::string name, Containment containment, int owner);

  const std::vector<Shard>& shards() const { return shards_; }
  /// Whether its shards are variables of their own, even if there is only one.
  bool is_split() const { return split_; }
  const Containment& containment() const { return containment_; }
  bool holds(const Shard& shard) const {
    return shard.owner == kEveryRank || shard.owner == communicator().rank();
  }
  /// This rank's weights, [local rows, width].
  const Tensor& weights() const { return columns_.front(); }

  bool is_replicated() const override { return shards_.front().owner == kEveryRank; }
  RowView column(int stripe, std::size_t column) const override;
  Tensor checked_ids(const Tensor& ids) const override;
  Storage storage() override;
  Tensor storage_ids(const Tensor& ids) const override;
  Index local_size() const override { return weights().shape()[0]; }
  void route(std::span<const Index> ids, std::uint32_t* destinations) const override;
  void find(int stripe, Request& request, Access access) override;
  std::vector<Range> local_ranges() const override;
  void for_each_piece(const PieceScan& scan, const std::function<void(const Piece&)>& visit) const override;
  void load(const Piece& piece) override;
  void reset() override;

 private:
  void add_column() override;
  void check_range(std::span<const Index> ids) const;
  const Shard& shard_of(Index row) const;
  Index local_row(Index row) const;

  std::vector<Shard> shards_;
  bool split_ = false;
  Containment containment_;
  std::vector<Tensor> columns_;
};

}  // namespace shardgrad::detail
