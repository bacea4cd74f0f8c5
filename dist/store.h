#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardgrad/core/initializer.h"
#include "shardgrad/core/precision.h"
#include "shardgrad/dist/communicator.h"
#include "shardgrad/dist/constraint.h"
#include "shardgrad/dist/partitioner.h"
#include "shardgrad/dist/variable.h"

namespace shardgrad {

namespace detail {
struct Store;
}

struct VariableOptions {
  Initializer initializer;  ///< zeros
  DType dtype = DType::float32;
  bool trainable = true;  ///< integer variables never train
  /// With neither this, nor the store's default, nor `colocate_with`, the variable is replicated.
  Partitioner partitioner;
  /// Keeps the variable whole, on the owner of this one (of its first shard, if it has several).
  std::optional<Variable> colocate_with;
  Constraint constraint;
};

/// Which rows go when a table is full.
enum class Eviction : std::uint8_t { least_recent, least_frequent };

/// Limits on a dynamic variable's growth. Zero turns each off.
struct GrowthLimits {
  /// A key gets a row once training has seen it about this often, at most 255. Until then it reads as the
  /// default row, and its gradient is dropped.
  Index min_count = 0;
  /// A row goes when it has been unused for more than this many steps, and at most a quarter more.
  Index ttl_steps = 0;
  /// Never passed, over all ranks. When it would be, an eighth of the table is freed.
  Index max_keys = 0;
  Eviction eviction = Eviction::least_recent;
};

struct StorageOptions {
  /// "memory", or "hybrid", which keeps only hot rows in memory and the rest on local disk.
  std::string kind = "memory";
  Index memory_bytes = 0;  ///< hybrid: for the hot rows of each rank
  std::string folder;      ///< hybrid: for the others; $TMPDIR or /var/tmp if empty
};

struct DynamicOptions {
  Initializer initializer = init::uniform();
  DType dtype = DType::float32;
  DType key_type = DType::int64;
  bool trainable = true;
  /// If false, lookups never create rows, as in inference mode.
  bool grows = true;
  /// What a missing key reads as; zeros if undefined.
  Tensor default_row;
  /// The rank that holds all rows. Without one, they are spread over all ranks.
  std::optional<int> owner;
  Index initial_capacity = 0;
  Constraint constraint;
  GrowthLimits limits;
  StorageOptions storage;
  /// With bf16, float32 weights take two bytes each. An optimizer's steps are rounded at random, and all
  /// other writes to nearest. Slots stay float32.
  Precision precision = Precision::float32;
};

/// A place in a store's hierarchy of names. Making a variable is a collective, with the same arguments on
/// every rank. An empty name gets a unique one, and a name in use is an error.
class Scope {
 public:
  Scope operator/(std::string_view name) const;

  Variable variable(std::string_view name, const Shape& shape, const VariableOptions& options = {}) const;
  /// Joins variables along axis 0. Each keeps its values and becomes a shard, NAME/part_I, of the result.
  Variable variable_from_shards(std::string_view name, const std::vector<Variable>& shards) const;
  DynamicVariable dynamic_variable(std::string_view name, Index dim,
                                   const DynamicOptions& options = {}) const;

  const std::string& path() const { return path_; }
  const Communicator& communicator() const;

  /// For Shardgrad's own layers.
  const std::shared_ptr<detail::Store>& state() const { return store_; }

 protected:
  explicit Scope(std::shared_ptr<detail::Store> store) : store_(std::move(store)) {}

 private:
  std::shared_ptr<detail::Store> store_;
  std::string path_;
};

/// In training mode a lookup creates a dynamic variable's missing rows. In inference mode it changes nothing.
enum class Mode : std::uint8_t { training, inference };

struct StoreOptions {
  std::uint64_t seed = 0;
  Partitioner partitioner;  ///< for variables that name none
  Index step = 0;           ///< to count from
  /// How many of each rank's threads serve a table. By default, the most that any rank has.
  std::optional<int> threads;
};

/// A say in each variable that a store makes, for code that builds a model which it did not write.
struct CreationHooks {
  struct Allocation {
    Shape shape;
    Index bytes;  ///< of the weights on this rank
    bool is_replicated, trainable;
  };

  /// Hears of each variable of fixed shape before it takes memory, and may throw.
  std::function<void(const Allocation&)> before_allocating;
  /// May change the options of each dynamic variable.
  std::function<void(const std::string& name, DynamicOptions&)> adjust_options;
  /// If false, initializers do not run: for a model that is only made to be looked at.
  bool initializes = true;
  /// If false, those of sharded variables do not: for a model that is about to be restored.
  bool initializes_shards = true;
};

/// What dynamic tables hold, and what they have done since the process began.
struct TableCounts {
  Index keys = 0;
  Index admitted = 0;
  Index evicted = 0;
  Index memory_hits = 0;  ///< of hybrid tables
  Index disk_reads = 0;

  TableCounts& operator+=(const TableCounts& more);
};

/// Owns a model's variables and the step count, and is the root scope. Copies share all of it.
class VariableStore : public Scope {
 public:
  explicit VariableStore(const Communicator& communicator = {}, const StoreOptions& options = {});

  // In order of creation.
  std::vector<AnyVariable> variables() const;
  std::vector<AnyVariable> trainable_variables() const;
  std::vector<AnyVariable> frozen_variables() const;
  /// Of all variables of fixed shape.
  std::vector<Variable> shards() const;
  /// Throws if there is none of that name.
  AnyVariable get(std::string_view name) const;

  /// The number of updates so far.
  Index step() const;
  Mode mode() const;
  void set_mode(Mode mode) const;

  /// They hold until others are set.
  void set_creation_hooks(CreationHooks hooks) const;

  /// Runs `work`, which changes several variables. If it throws, the store is half updated.
  void update(const std::function<void()>& work) const;
  /// Whether an error has interrupted such work, or an optimizer's update, on this rank. The weights then
  /// belong to no step, and must not be saved.
  bool is_half_updated() const;

  /// Whether admission and eviction have counted the lookups of the next step already, since it failed after
  /// them. Save that with the store, and mark the restored one, so that they do not count twice.
  bool has_counted_next_step() const;
  void mark_next_step_counted() const;

  /// A collective, over all ranks.
  TableCounts table_counts() const;
  /// A collective: the size of the weights that a checkpoint would hold, with or without optimizer slots.
  Index saved_bytes(bool with_slots) const;

  /// A collective: a hash of all names, keys and weights, which ignores how they are partitioned.
  std::string digest() const;
};

}  // namespace shardgrad
