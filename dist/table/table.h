#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "shardgrad/core/row_view.h"
#include "shardgrad/core/rows/row_order.h"
#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/dist/comm/hops.h"
#include "shardgrad/dist/store.h"

namespace shardgrad::detail {

struct SingleBlock;

/// What a store's variables share, and keep alive after it.
struct Context {
  Communicator communicator;
  /// Stores and optimizers are numbered alike on all ranks.
  Index number = 0;
  Random random;
  /// Each rank's rows are divided into this many stripes, on which its threads work without locks.
  int stripes = 1;
  Hops hops;
  Index step = 0;
  Mode mode = Mode::training;
  /// The updates made under each optimizer's name, which checkpoints hold.
  std::map<std::string, Index> optimizer_steps;
  /// The last step whose lookups have been counted, for admission and eviction.
  Index counted_step = -1;
  /// A step that was counted before it failed and the store was saved, and so must not be counted again.
  Index repeated_step = -1;
  /// Rises with each checkpoint, so that the next can tell which rows have changed since.
  std::uint32_t revision = 0;
  /// Set while weights are being changed. If it is set after an error, they belong to no step.
  bool is_updating = false;
  /// Buffers that lookups outside a block reuse.
  std::shared_ptr<SingleBlock> single_block;
  /// Held while rows are located, so that steps on several threads may evaluate at once.
  std::unique_ptr<std::mutex> locating = std::make_unique<std::mutex>();
};

/// A collective that gives the next number for a store or an optimizer.
Index next_number(const Communicator& communicator);

/// A collective that throws unless all ranks give the same `description`. `mistake` follows "ranks".
void require_alike(const Communicator& communicator, std::string_view mistake,
                   const std::string& description);

/// Optimizer state: `width` values beside each row.
struct SlotColumn {
  std::string name;
  Index width;
  double initial;
};

enum class Access : std::uint8_t {
  read,      ///< changes nothing
  train,     ///< counts as a use, and creates the rows that are admitted
  gradient,  ///< creates rows unless the table has growth limits
  write,     ///< creates rows
};

/// The distinct ids that a stripe is asked for, and where their rows are.
struct Request {
  std::span<const Index> ids;
  std::vector<std::uint32_t> occurrences;  ///< of each id in the step, if the table counts them
  std::vector<std::uint32_t> rows;
  std::vector<std::uint32_t> to_create;  ///< positions in `ids`
  Tensor copied;                         ///< of a mapped table: the rows that `rows` numbers
};

/// Some of a rank's rows, copied out or to be copied in.
struct Piece {
  Tensor ids;  ///< int64 keys, or consecutive row numbers
  /// The weights and then the slots, each [rows, width]. Undefined ones are skipped.
  std::vector<Tensor> columns;
  Tensor usage;        ///< int32, of a table that evicts
  Index position = 0;  ///< of its first row among all that a scan `by_index` gives on this rank
};

/// A run of a rank's rows: `count` rows from row `first` of a fixed table, or those of sector `first`.
struct Range {
  Index first;
  Index count;
};

/// Which of a rank's rows to copy out, and how.
struct PieceScan {
  std::size_t columns = 1;
  RowOrder order = RowOrder::any;
  Index piece_rows = 0;     ///< about a megabyte if 0
  bool on_threads = false;  ///< which then visit pieces at once
  /// Only the rows that have changed in this revision or later, of a table that `knows_changes_since` it.
  std::uint32_t since = 0;
  std::span<const Range> changed;  ///< with `since`, what `changed_ranges` gave
  /// A sample of one row in so many: those of evenly spaced sectors, or pieces of a fixed table.
  Index one_in = 1;
};

/// Of rows that have been loaded. That of pretrained vectors does not show in their values.
enum class UsageIs : std::uint8_t { known, to_guess, unknown };
/// What a table records of each row, to choose those that it evicts.
enum class Usage : std::uint8_t { none, last_step, count };

/// This rank's rows of a table, where a saved model has them. Threads may read together.
class MappedRows {
 public:
  virtual ~MappedRows() = default;

  virtual Index rows_in(Index sector) const = 0;
  /// Copies the row of id i to place i of `out`, and sets `rows[i]` to i + 1; or to 0 if the key is absent.
  virtual void read(std::span<const Index> ids, std::byte* out, std::uint32_t* rows) const = 0;
  /// At least one row of a range, after those that are `skipped`.
  virtual Piece piece(const Range& range, Index skipped, Index most_rows) const = 0;
};

class Table;

/// The table that stores a variable's rows, and the number there of the variable's row 0.
struct Storage {
  Table* table;
  Index offset;
};

/// The state behind a variable's handles: rows with their slots, spread over stripes and ranks.
class Table {
 public:
  struct Description {
    std::shared_ptr<Context> context;
    std::string name;
    Shape shape;
    DType dtype = DType::float32;
    bool trainable = true;
    Constraint constraint;
    DType key_type = DType::int64;
    Tensor default_row;  ///< what a missing key reads as; zeros if undefined
    /// Of a `RunningState` that is not frozen.
    std::function<Tensor(const Tensor& state, const Tensor& observed)> next_state;
  };

  explicit Table(Description description) : about(std::move(description)) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  virtual ~Table() = default;

  const Communicator& communicator() const { return about.context->communicator; }
  Shape row_shape() const { return about.shape.rank() == 0 ? Shape{} : about.shape.from(1); }
  Index width() const { return row_shape().size(); }
  bool is_dynamic() const { return about.shape.rank() > 0 && about.shape[0] == Shape::kUnknown; }
  /// Of a table of fixed shape. A scalar has one.
  Index rows() const { return about.shape.rank() == 0 ? 1 : about.shape[0]; }
  virtual bool is_replicated() const { return false; }
  /// A shard's rows lie in its container, and any other table's in itself.
  virtual Storage storage() { return {this, 0}; }

  // Column 0 holds the weights, and column i + 1 slot i.
  const std::vector<SlotColumn>& slots() const { return slots_; }
  Index column_width(std::size_t column) const { return column == 0 ? width() : slots_[column - 1].width; }
  /// The column of a slot, or 0 if there is none of that name.
  std::size_t find_slot(std::string_view name) const;
  /// The column of a slot, which is added, for every row, if new.
  std::size_t ensure_slot(const SlotColumn& slot);
  /// Valid until rows or slots are added.
  virtual RowView column(int stripe, std::size_t column) const = 0;

  /// As int64. Throws if the type is wrong; an undefined tensor stands for no ids.
  virtual Tensor checked_ids(const Tensor& ids) const = 0;
  /// The same, as ids of its `storage()`. Throws for an id outside a fixed table.
  virtual Tensor storage_ids(const Tensor& ids) const { return checked_ids(ids); }
  /// The destination of each id, which is its owner's rank times `Context::stripes`, plus its stripe there.
  /// Throws for an id outside a fixed table.
  virtual void route(std::span<const Index> ids, std::uint32_t* destinations) const = 0;

  // Locating rows: `find` on each stripe, then `make_room` as a collective, then `create` on each stripe.
  // In a dynamic table, row 0 is the default row and stands for a missing key.
  virtual void find(int stripe, Request& request, Access access) = 0;
  virtual void make_room(std::span<Request> /*requests*/) {}
  virtual void create(int /*stripe*/, Request& /*request*/) {}
  virtual bool counts_occurrences() const { return false; }
  virtual bool has_bf16_rows() const { return false; }
  virtual bool is_bounded() const { return false; }

  // What growth limits keep beside the rows.
  virtual Usage usage() const { return Usage::none; }
  /// The size of `sketch_of` each range; 0 for a table that admits every key.
  virtual Index sketch_bytes() const { return 0; }
  /// The admission counts of one of this rank's ranges.
  virtual std::span<std::byte> sketch_of(const Range& /*range*/) const { return {}; }
  virtual TableCounts local_counts() const { return {}; }
  /// The rows that this rank stores.
  virtual Index local_size() const = 0;

  /// What this rank stores, in the order `by_index`. A replicated table is all on every rank.
  virtual std::vector<Range> local_ranges() const = 0;
  /// Whether this rank's rows differ from those before that revision only by rows that a `PieceScan` can
  /// find.
  virtual bool knows_changes_since(std::uint32_t /*revision*/) const { return false; }
  /// `local_ranges`, with the counts of those rows.
  virtual std::vector<Range> changed_ranges(std::uint32_t /*since*/) const { return local_ranges(); }
  virtual void for_each_piece(const PieceScan& scan,
                              const std::function<void(const Piece&)>& visit) const = 0;

  // Loading rows, all of which this rank must own: `load` or `replace` for each piece, and then
  // `finish_loading`.
  /// Announces the rows that one of this rank's ranges is about to get.
  virtual void reserve(const Range& /*range*/) {}
  /// Overwrites rows of a fixed table, or adds absent keys to a dynamic one.
  virtual void load(const Piece& piece) = 0;
  /// The same for distinct keys that may be present.
  virtual void replace(const Piece& piece) { load(piece); }
  /// A collective that evicts down to the table's limit.
  virtual void finish_loading(UsageIs /*usage*/) {}
  /// Forgets all slots and any mapping, and a dynamic table's rows too.
  virtual void reset() = 0;

  /// Names the collectives of a call on it.
  CallName call(std::string_view function) const {
    return CallName(function, about.name, about.context->number);
  }

  /// Throws if it is mapped.
  void require_in_memory() const;

  Description about;
  /// If set, its rows are these, and can only be read.
  std::shared_ptr<const MappedRows> mapped;

  /// What optimizers note of it.
  struct Training {
    /// From this rank, in this step; of a table that is not replicated.
    std::atomic<bool> has_gradient = false;
    Index last_optimizer = 0;
    std::uint64_t last_tape = 0;  ///< the newest there was at that update
    bool has_grown_off_tape = false;
  };
  mutable Training training;

 protected:
  /// Makes storage for the last of `slots_`.
  virtual void add_column() = 0;
  void for_each_mapped_piece(const PieceScan& scan, const std::function<void(const Piece&)>& visit) const;

  std::vector<SlotColumn> slots_;
};

/// The state behind a `VariableStore`.
struct Store {
  std::shared_ptr<Context> context;
  Partitioner default_partitioner;
  std::vector<std::shared_ptr<Table>> tables;
  int next_owner = 0;
  /// A collective that is offered each new table, and returns whether it gave it values.
  std::function<bool(Table&)> value_source;
  CreationHooks hooks;
};

/// Runs the three steps of locating rows for requests by table and stripe, as a collective. `before` and
/// `after` run on each stripe's thread, to fill in its request and to use it while it is in cache. Returns
/// this rank's error in the last step, for the caller to agree on.
[[nodiscard]] std::exception_ptr locate_rows(std::span<Table* const> tables, std::span<Request> requests,
                                             Access access, const std::function<void(Index)>& before,
                                             const std::function<void(Index)>& after);

/// A collective that throws on every rank if any has a failure.
void agree_on(const Communicator& communicator, const std::exception_ptr& failure);

/// [first, first + count) as int64.
Tensor consecutive_ids(Index first, Index count);

/// The tables whose rows have one owner each, and so go through a working set.
std::vector<Table*> distributed_tables(const VariableStore& store);

/// About a megabyte of a table's rows.
inline Index piece_rows_of(const Table& table) {
  return std::max<Index>(1,
                         (Index{1} << 20) / std::max<Index>(8, table.width() * size_of(table.about.dtype)));
}

/// Calls `body` for 0 to `count` - 1, on threads if the scan allows it.
void for_each_task(const PieceScan& scan, Index count, const std::function<void(Index)>& body);

}  // namespace shardgrad::detail
