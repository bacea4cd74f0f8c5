#pragma once

#include <optional>
#include <vector>

#include <exception>
#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/dist/exchange/requests.h"
#include "shardgrad/dist/exchange/serving.h"

namespace shardgrad::detail {

/// The rows that a rank's blocks use in one step, and their gradients. Reusing one avoids allocation.
///
/// Each table has one buffer of values and one of gradients, laid out alike. On rank 1 of 3:
///
///   | asked of rank 0 | asked of itself | asked of rank 2 | spare | served to rank 0 | served to rank 2 |
///
/// Each part but the spare one is the content of one message, so nothing is packed or unpacked, and a rank
/// serves itself in place. Blocks that share an id read one value, and each adds its gradient in a place of
/// its own.
///
/// Functions that take a block may run for different blocks at once.
class WorkingSet {
 public:
  using Messages = std::vector<Communicator::Message>;
  static constexpr std::size_t kNoColumn = -1;

  struct Places {
    RowNumbers values, gradients;
  };

  /// A collective that sends routed requests to their owners, and sums `votes` on the way. `requests` must
  /// stay as it is while the rows are in use.
  void ask(const Communicator& communicator, Requests& requests, std::span<Index> votes = {});
  /// The next one: it locates all rows, and fetches the given column of each unless it is `kNoColumn`. If
  /// this rank cannot serve its rows it sends zeros, and returns an error that the caller must agree on
  /// before using them.
  [[nodiscard]] std::exception_ptr fetch(Access access, std::size_t column = 0);
  /// Both, and that agreement.
  void pull(const Communicator& communicator, Requests& requests, Access access, std::size_t column = 0);

  const std::vector<Table*>& tables() const { return requests_->tables(); }
  std::size_t number_of(const Table& table) const { return requests_->number_of(table); }
  /// Where the rows of `ids` are in `values()` and `gradients()`, until the next `ask`. Throws for an
  /// undeclared id.
  Places places(Index block, std::size_t table, const Tensor& ids);
  RowView values(std::size_t table) const;
  RowView gradients(std::size_t table) const;
  void zero_gradients(Index block);
  /// Adds those of this rank's blocks, once all are done.
  void add_own_gradients();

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
    std::vector<std::uint32_t> positions;  // of these among the declared ids
    std::vector<std::vector<std::uint32_t>> results;
  };

  void receive_requests();
  void add_messages(const RowView& view, std::size_t table, Messages& asked, Messages& served) const;
  Places search_places(Index block, std::size_t table, const Tensor& ids, Places of_declared);

  Requests* requests_ = nullptr;

  int stripes_ = 1;
  Communicator communicator_;
  std::vector<std::vector<Index>> received_;  // by peer; its own is still in the requests
  std::vector<Buffers> buffers_;              // by table
  std::vector<Search> searches_;              // by block, then table
  // Both by table, then stripe.
  std::vector<StripeServer> servers_;
  std::vector<Request> located_;
};

}  // namespace shardgrad::detail
