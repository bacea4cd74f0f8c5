#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardgrad/autograd/tape.h"
#include "shardgrad/core/indexed_slices.h"

namespace shardgrad {

namespace detail {
class Table;
}

/// A cheap handle on a variable of any kind; a store makes them.
///
/// Whatever reads or writes values is a collective, in which each rank passes its own ids, possibly none.
/// Misuse on any rank throws on every rank and changes nothing.
class AnyVariable {
 public:
  explicit AnyVariable(std::shared_ptr<detail::Table> table) : table_(std::move(table)) {}

  const std::string& name() const;
  /// A dynamic variable's is [?, dim].
  const Shape& shape() const;
  DType dtype() const;
  bool trainable() const;
  /// From now on optimizers leave it alone, and a `RunningState` keeps its value. Call it on every rank.
  void freeze() const;
  bool is_dynamic() const;
  /// Whether every rank holds all of it.
  bool is_replicated() const;
  /// The optimizer state that it carries.
  std::vector<std::string> slot_names() const;

  /// The rows of `ids`, which may have any shape. It creates no row and records nothing.
  Tensor sparse_read(const Tensor& ids) const;
  /// The same, of an optimizer's slot: [ids..., slot width].
  Tensor read_slot(std::string_view slot, const Tensor& ids) const;

  // Every entry is applied, in rank order and then as given. A dynamic variable first creates missing rows.
  void scatter_add(const IndexedSlices& slices) const;
  void scatter_sub(const IndexedSlices& slices) const;
  void scatter_mul(const IndexedSlices& slices) const;
  void scatter_div(const IndexedSlices& slices) const;
  void scatter_min(const IndexedSlices& slices) const;
  void scatter_max(const IndexedSlices& slices) const;
  void scatter_update(const IndexedSlices& slices) const;

  /// For Shardgrad's own layers.
  const std::shared_ptr<detail::Table>& table() const { return table_; }

 private:
  std::shared_ptr<detail::Table> table_;
};

/// A tensor of fixed shape: replicated on every rank, or split on axis 0 into shards that each have one
/// owner. A shard is a `Variable` too, whose rows are those of its container.
class Variable : public AnyVariable {
 public:
  /// Throws if `variable` is dynamic.
  explicit Variable(const AnyVariable& variable);

  /// A variable that is not split is its own single shard.
  std::vector<Variable> shards() const;
  /// Of a shard: the variable that it is part of, and its first row there.
  std::optional<Variable> container() const;
  Index offset() const;
  /// The one rank that holds it, if one does.
  std::optional<int> owner() const;

  // These take the same value on every rank, a scalar or of the variable's shape, and apply it once.
  const Variable& assign(const Tensor& value) const;
  const Variable& assign_add(const Tensor& value) const;
  const Variable& assign_sub(const Tensor& value) const;

  /// Sets `variable[batch..., indices[batch..., j]] = values[batch..., j]`.
  /// With indices of one axis it is `scatter_update`.
  void batch_scatter_update(const IndexedSlices& slices) const;

  /// A copy of the whole, on every rank. A collective unless the variable is replicated.
  Tensor to_tensor() const;
  /// The whole as an operand on the current tape. It is `to_tensor`, but a view of a replicated variable that
  /// is frozen, or used under a tape or in a block.
  operator Var() const;
};

/// Rows under integer keys, in a hash table that grows. Every key value is legal.
class DynamicVariable : public AnyVariable {
 public:
  struct Found {
    Tensor values;  ///< [keys..., dim]; the default row for a missing key
    std::vector<bool> exists;
  };

  /// Throws unless `variable` is dynamic.
  explicit DynamicVariable(const AnyVariable& variable);

  Index dim() const { return shape()[1]; }
  DType key_type() const;

  /// The number of keys on all ranks.
  Index size() const;
  /// Creates no row, whatever the store's mode.
  Found lookup(const Tensor& keys) const;
  void upsert(const Tensor& keys, const Tensor& values) const { scatter_update({keys, values}); }
  /// A row's optimizer slots go with it. Absent keys are ignored.
  void erase(const Tensor& keys) const;
  void clear() const;

  /// Visits the keys and rows that this rank owns, at most `piece_rows` at a time. Not a collective.
  void export_rows(const std::function<void(const IndexedSlices& piece)>& visit,
                   Index piece_rows = 65536) const;
};

}  // namespace shardgrad
