#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "shardgrad/dist/exchange/relay.h"

namespace shardgrad::detail {

/// The rows that a rank's blocks use in one step, and their gradients. Reusing one avoids allocation.
///
/// Blocks that share an id read one value, and each adds its gradient in a place of its own.
///
/// Functions that take a block may run for different blocks at once.
class WorkingSet {
 public:
  static constexpr std::size_t kNoColumn = Hop::kNoColumn;

  struct Places {
    RowNumbers values, gradients;
  };

  /// A collective that sends routed requests to their owners, and sums `votes` on the way. `requests` must
  /// stay as it is while the rows are in use.
  void ask(const Context& context, Requests& requests, std::span<Index> votes = {});
  /// The next one: it locates all rows, and fetches the given column of each unless it is `kNoColumn`. If
  /// this rank cannot serve its rows it sends zeros, and returns an error that the caller must agree on
  /// before using them.
  [[nodiscard]] std::exception_ptr fetch(Access access, std::size_t column = 0);
  /// Both, and that agreement.
  void pull(const Context& context, Requests& requests, Access access, std::size_t column = 0);

  const std::vector<Table*>& tables() const { return requests_->tables(); }
  std::size_t number_of(const Table& table) const { return requests_->number_of(table); }
  /// Where the rows of `ids` are in `values()` and `gradients()`, until the next `ask`. Throws for an
  /// undeclared id.
  Places places(Index block, std::size_t table, const Tensor& ids);
  RowView values(std::size_t table) const { return near_.values(table); }
  RowView gradients(std::size_t table) const { return near_.gradients(table); }
  void zero_gradients(Index block);
  /// Adds those of this rank's blocks, once all are done.
  void add_own_gradients();

  /// Adds the messages that take the gradients one hop nearer to their owners: the near one, and after that
  /// exchange any far one. Then call `sum_gradients` for each stripe.
  void plan_push(bool is_far, Hop::Messages& sends, Hop::Messages& receives);
  TouchedRows sum_gradients(std::size_t table, int stripe);
  /// Where those sums are.
  RowView served_gradients(std::size_t table) { return last_hop().gradients(table); }

 private:
  // For a block's lookups of ids that are not one of its declared tensors.
  struct Search {
    std::optional<Deduplicator> distinct;
    std::vector<std::uint32_t> positions;  // of these among the declared ids
    std::vector<std::vector<std::uint32_t>> results;
  };

  Hop& last_hop() { return context_->hops.has_relays() ? far_ : near_; }
  Places search_places(Index block, std::size_t table, const Tensor& ids, Places of_declared);

  const Context* context_ = nullptr;
  Requests* requests_ = nullptr;
  Hop near_, far_;
  Relay relay_;
  std::vector<Search> searches_;  // by block, then table
  // Both by table, then stripe.
  std::vector<StripeServer> servers_;
  std::vector<Request> located_;
};

}  // namespace shardgrad::detail
