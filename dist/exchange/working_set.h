#pragma once

#include <optional>
#include <vector>

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/dist/exchange/serving.h"

namespace shardgrad::detail {

/// The rows that a rank's blocks use in one step, and their gradients. Reusing one avoids allocation.
///
/// Each table has one buffer of values and one of gradients, laid out alike. On rank 1 of 3:
///
///   | asked of rank 0 | asked of itself | asked of rank 2 | served to rank 0 | served to rank 2 |
///
/// Each part is the content of one message, so nothing is packed or unpacked, and a rank serves itself in
/// place. Owners add the blocks' gradients in the order of the ranks. Ranks hold consecutive blocks, so that
/// is block order on any number of ranks.
///
/// Functions that take a block may run for different blocks at once.
class WorkingSet {
 public:
  using Messages = std::vector<Communicator::Message>;
  static constexpr std::size_t kNoColumn = -1;

  /// A collective that locates all rows, and fetches the given column of each unless it is `kNoColumn`.
  /// `requests` must stay as it is while the rows are in use.
  void pull(const Requests& requests, Access access, std::size_t column = 0);

  const std::vector<Table*>& tables() const { return requests_->tables(); }
  std::size_t number_of(const Table& table) const { return requests_->number_of(table); }
  /// Where the rows of `ids` are in `values()` and `gradients()`, until the next `pull`. Throws for an
  /// undeclared id.
  RowNumbers places(Index block, std::size_t table, const Tensor& ids);
  RowView values(std::size_t table) const;
  RowView gradients(std::size_t table) const;
  void zero_gradients(Index block);

  /// Adds the messages that take the gradients to their owners. After the exchange, call `sum_gradients` for
  /// each stripe.
  void plan_push(Messages& sends, Messages& receives) const;
  TouchedRows sum_gradients(std::size_t table, int stripe);

 private:
  struct Buffers {
    MappedBuffer values, gradients;
    Index value_width = 0;
    std::vector<Index> served_starts;  // by peer, and the end
  };

  // For a block's lookups of ids that are not one of its declared tensors.
  struct Search {
    std::optional<Deduplicator> distinct;
    std::vector<std::vector<std::uint32_t>> results;
  };

  void receive_requests();
  void add_messages(const RowView& view, std::size_t table, Messages& asked, Messages& served) const;
  RowNumbers search_places(Index block, std::size_t table, const Tensor& ids);

  const Requests* requests_ = nullptr;
  int rank_ = 0;
  int stripes_ = 1;
  RequestWriter writer_;
  std::vector<std::vector<Index>> received_;  // by peer
  std::vector<Buffers> buffers_;              // by table
  std::vector<Search> searches_;              // by block, then table
  // Both by table, then stripe.
  std::vector<StripeServer> servers_;
  std::vector<Request> located_;
};

}  // namespace shardgrad::detail
