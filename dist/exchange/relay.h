#pragma once

#include "shardgrad/dist/exchange/hop.h"
#include "shardgrad/dist/exchange/requests.h"
#include "shardgrad/dist/exchange/serving.h"

namespace shardgrad::detail {

/// Serves the ranks of its node with rows that it asks of their owners; see `Hops`. It merges the requests
/// within each of the node's subtrees of blocks, whose gradients it can add without changing a bit.
class Relay {
 public:
  /// Returns the messages for the far hop, once those of the near one have come.
  Outbox& merge(Hop& near, const Requests& requests, const Context& context);
  void hand_out_rows(const Hop& far, const Hop& near);
  void collect_gradients(const Hop& near, const Hop& far);

 private:
  struct Merged {
    StripeServer server;
    Request request;  // its rows are places of the far hop
  };

  void for_each_merged(
      const std::function<void(std::size_t table, std::size_t subtree, Index lane, Merged&)>& visit);

  const Requests* requests_ = nullptr;
  Index lanes_ = 0;
  std::vector<Subtree> subtrees_;
  std::vector<Merged> merged_;  // by table, then lane, then subtree
  Outbox outbox_;
};

}  // namespace shardgrad::detail
