#pragma once

#include <optional>
#include <vector>

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// The rows that a rank's blocks use in one step, and their gradients. Reusing one avoids allocation.
///
/// Each block's distinct ids go straight to their owners, which add the blocks' gradients in block order;
/// ranks hold consecutive blocks, so that order ignores the rank count. A table's rows lie in one buffer, as
/// [owner][block][stripe] followed by the rows served to other ranks, which makes every message one run of it
/// and lets a rank serve itself in place.
///
/// Functions that take a block may run for different blocks at once. `pull` is a collective.
class WorkingSet {
 public:
  using Messages = std::vector<Communicator::Message>;

  /// A stripe's distinct rows, and where the sum of each one's gradients is in `gradients()`.
  struct Touched {
    RowNumbers rows;
    RowNumbers gradient_rows;
    bool finite = true;
  };

  /// Tables are the same on every rank; the number of blocks is this rank's own.
  void begin(std::vector<Table*> tables, Index blocks);
  /// `ids` are int64.
  void declare(Index block, const Table& table, const Tensor& ids);
  /// Deduplicates a block's ids and finds their owners. Throws for an id outside a fixed table.
  void route(Index block);
  /// Locates all rows, and fetches the given column of each unless it is `kNoColumn`.
  void pull(Access access, std::size_t column = 0);
  static constexpr std::size_t kNoColumn = -1;

  const std::vector<Table*>& tables() const { return tables_; }
  std::size_t number_of(const Table& table) const;
  /// Where the rows of `ids` are in `values()` and `gradients()`, until the next `begin`. Throws for an
  /// undeclared id.
  RowNumbers positions(Index block, std::size_t table, const Tensor& ids);
  RowView values(std::size_t table) const;
  RowView gradients(std::size_t table) const;
  void zero_gradients(Index block);

  /// Adds the messages that take the gradients to their owners. After the exchange, `sum_gradients` for each
  /// stripe.
  void plan_push(Messages& sends, Messages& receives) const;
  /// Leaves out keys that have no row.
  Touched sum_gradients(std::size_t table, int stripe);

 private:
  // What one block wants of one table.
  struct Wanted {
    std::vector<Tensor> declared;
    std::vector<std::uint32_t>
        numbers;  // of each declared id: its distinct number, and after `pull` its position
    std::vector<Index> distinct;
    std::vector<std::uint32_t> places;  // of each distinct id: its stripe, and after `pull` its position
    std::vector<std::uint32_t> stripe_counts;
    std::vector<std::uint32_t> stripe_starts;
    std::optional<Deduplicator> finder;  // for ids that are not a declared tensor
    std::vector<std::vector<std::uint32_t>> found;
  };
  // Ids of one block for one stripe, as their owner received them.
  struct Segment {
    const Index* ids;
    const Index* occurrences;
    std::uint32_t count;
    std::uint32_t position;
  };
  struct Served {
    std::vector<Segment> segments;
    Deduplicator distinct;
    std::vector<std::uint32_t> numbers, rows, first_positions, repeat_to, repeat_from;
  };
  struct Buffers {
    MappedBuffer values, gradients;
    Index value_width = 0;
    std::vector<Index> asked_starts;    // by owner, and the end
    std::vector<Index> served_starts;   // by peer, and the end
    std::vector<Index> message_starts;  // of the ids in each owner's message
  };

  Wanted& wanted(Index block, std::size_t table) { return wanted_[block * tables_.size() + table]; }
  void lay_out_requests();
  void write_requests(Index block);
  void read_requests();
  void deduplicate(Index served);
  void send_rows(Index served, std::size_t column);
  void add_messages(const RowView& view, std::size_t table, Messages& asked, Messages& served) const;

  std::vector<Table*> tables_;
  Index blocks_ = 0;
  int ranks_ = 1, rank_ = 0, stripes_ = 1;
  std::vector<Wanted> wanted_;    // by block and table
  std::vector<Buffers> buffers_;  // by table
  std::vector<Served> served_;    // by table and stripe
  std::vector<Request> requests_;
  // For each rank: the number of blocks, a count for each table, block and stripe, and each table's ids and
  // occurrences.
  std::vector<std::vector<Index>> outgoing_, incoming_;
};

/// Lends a working set for a collective outside the trainer, and keeps it for the next one unless it has
/// grown large.
class ScratchSet {
 public:
  ScratchSet(Context& context, Index bytes);
  WorkingSet* operator->() const { return set_.get(); }
  WorkingSet& operator*() const { return *set_; }

 private:
  std::shared_ptr<WorkingSet> set_;
};

/// A collective: a column's rows for checked ids of a table that stores rows, as [ids, width].
Tensor fetch_rows(Table& table, const Tensor& ids, Access access, std::size_t column = 0);

}  // namespace shardgrad::detail
