#pragma once

#include "shardgrad/core/base/mapped_buffer.h"
#include "shardgrad/dist/exchange/request_format.h"

namespace shardgrad::detail {

/// Ids, rows and gradients on their way between some ranks, each of which both asks and serves. Reusing one
/// avoids allocation.
///
/// Each table has one buffer of values and one of gradients, laid out alike. On peer 1 of 3:
///
///   | asked of peer 0 | asked of itself | asked of peer 2 | spare | served to peer 0 | served to peer 2 |
///
/// Each part but the spare one is the content of one message, so nothing is packed or unpacked, and a rank
/// serves itself in place.
class Hop {
 public:
  using Messages = std::vector<Communicator::Message>;
  static constexpr std::size_t kNoColumn = -1;

  /// A collective that sends the messages, and sums `votes` on the way. The outbox must stay as it is while
  /// the rows are in use.
  void ask(const Communicator& peers, Outbox& outbox, std::span<Index> votes);
  /// False, and nothing is read, if a peer has failed.
  bool read_requests(std::span<Table* const> tables, int lanes);
  /// Those that are not empty, in block order.
  template <class Visit>
  void for_each_run(std::size_t table, int lane, const Visit& visit) const {
    for (const std::vector<TableRequest>& of_peer : requests_) {
      for (std::size_t subtree = 0; subtree < of_peer[table].first_blocks.size(); ++subtree) {
        if (const IdRun run = of_peer[table].run(subtree, lane); !run.ids.empty()) visit(run);
      }
    }
  }

  /// Makes room for the values of that column, and for gradients.
  void reserve(std::size_t column);
  RowView values(std::size_t table) const;
  RowView gradients(std::size_t table) const;
  void zero_values() const;
  /// A collective.
  void send_rows();
  /// Adds the messages that take the gradients to the peers that served the rows.
  void plan_push(Messages& sends, Messages& receives) const;

 private:
  struct Buffers {
    MappedBuffer values, gradients, halves;
    Index value_width = 0;
    bool is_bf16 = false;
    std::vector<Index> served_starts;  // by peer, and the end
  };

  void add_messages(std::byte* rows, Index row_bytes, std::size_t table, Messages& asked,
                    Messages& served) const;

  Communicator peers_;
  const Outbox* outbox_ = nullptr;
  std::vector<Table*> tables_;
  std::vector<std::vector<Index>> received_;         // by peer; its own is still in the outbox
  std::vector<std::vector<TableRequest>> requests_;  // by peer, then table
  std::vector<Buffers> buffers_;                     // by table
};

}  // namespace shardgrad::detail
