#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad {

namespace detail {
struct Group;
}

/// A cheap handle on a group of ranks. Every function but `rank` and `size` is a collective: all ranks call
/// it, in the same order, from the thread that called `run`, and never inside a model's block. Ranks that
/// make different calls, or wait for one that has ended, get an `Error`, as in every later collective.
class Communicator {
 public:
  /// Bytes to send to, or to receive from, another rank.
  struct Message {
    int peer;
    std::span<std::byte> bytes;
  };

  /// This process alone. It needs no MPI.
  Communicator() = default;
  explicit Communicator(std::shared_ptr<detail::Group> group);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// The ranks that pass the same colour, in their present order.
  Communicator split(int colour) const;
  /// The ranks that share this rank's memory.
  Communicator node() const;

  void barrier() const;

  /// Element-wise and in place. There is no sum of floats, whose bits would depend on the rank count.
  void sum(std::span<Index> values) const;
  void min(std::span<Index> values) const;
  Index sum(Index value) const;
  Index min(Index value) const;
  Index max(Index value) const;

  /// Runs `work` on every rank. If it throws on any, every rank throws the error of the lowest such rank.
  /// `work` must not call a collective.
  void together(const std::function<void()>& work) const;
  /// The same for work that rank 0 does alone, such as writing a file.
  void on_first_rank(const std::function<void()>& work) const;

  /// Posts all messages at once and waits for them. Those between two ranks match in order and must agree in
  /// size; any size will do.
  void exchange(std::span<const Message> sends, std::span<const Message> receives) const;

  /// `incoming[r]` becomes what rank `r` had in `outgoing[rank()]`; this rank's own part is swapped, and not
  /// copied.
  template <class T>
  void all_to_all(std::vector<std::vector<T>>& outgoing, std::vector<std::vector<T>>& incoming) const {
    transfer("all_to_all", outgoing.size(), incoming,
             [&](int peer) { return std::as_bytes(std::span(outgoing[peer])); });
    std::swap(incoming[rank_], outgoing[rank_]);
  }

  /// Every rank's values, by rank.
  template <class T>
  std::vector<std::vector<T>> all_gather(std::vector<T> mine) const {
    std::vector<std::vector<T>> all;
    transfer("all_gather", size_, all, [&](int /*peer*/) { return std::as_bytes(std::span(mine)); });
    all[rank_] = std::move(mine);
    return all;
  }

  /// All ranks' values end to end, in rank order, on rank 0. The other ranks get none.
  template <class T>
  std::vector<T> gather(std::vector<T> mine) const {
    std::vector<std::vector<T>> outgoing(size_), shares;
    outgoing[0] = std::move(mine);
    all_to_all(outgoing, shares);
    for (int rank = 1; rank < size_; ++rank)
      shares[0].insert(shares[0].end(), shares[rank].begin(), shares[rank].end());
    return std::move(shares[0]);
  }
  std::vector<std::string> gather(const std::vector<std::string>& mine) const;

  void broadcast(std::span<std::byte> bytes, int root = 0) const;
  std::string broadcast(std::string text, int root = 0) const;

  /// Longer messages go in pieces, because MPI counts in `int`. The same on every rank; 1 GiB unless set.
  void set_message_limit(std::size_t bytes);

 private:
  using Outgoing = std::function<std::span<const std::byte>(int peer)>;
  // Makes room for that many bytes from a peer, keeping those before.
  using Incoming = std::function<std::byte*(int peer, std::size_t bytes)>;
  void reduce(std::string_view name, std::span<Index> values, Index (*combine)(Index, Index)) const;
  void exchange_any(std::string_view name, std::size_t value_bytes, std::size_t parts,
                    const Outgoing& outgoing, const Incoming& incoming) const;

  template <class T>
  void transfer(std::string_view name, std::size_t parts, std::vector<std::vector<T>>& incoming,
                const Outgoing& outgoing) const {
    static_assert(std::is_trivially_copyable_v<T>);
    incoming.resize(size_);
    exchange_any(name, sizeof(T), parts, outgoing, [&](int peer, std::size_t bytes) {
      incoming[peer].resize((bytes + sizeof(T) - 1) / sizeof(T));
      return reinterpret_cast<std::byte*>(incoming[peer].data());
    });
  }

  std::shared_ptr<detail::Group> group_;
  int rank_ = 0;
  int size_ = 1;
  std::size_t message_limit_ = std::size_t{1} << 30;
};

}  // namespace shardgrad
