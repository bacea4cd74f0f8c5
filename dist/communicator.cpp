#include "shardgrad/dist/communicator.h"

#include <algorithm>
#include <climits>
#include <utility>

#include <bit>
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/dist/comm/group.h"
#include "shardgrad/dist/comm/overlapped_work.h"

namespace shardgrad {
namespace {

using detail::CallName;
using Messages = std::span<const Communicator::Message>;

void count_message(std::size_t bytes) {
  detail::profile.bytes_sent += static_cast<Index>(bytes);
  ++detail::profile.messages_sent;
}

template <class Send>
void in_pieces(std::span<std::byte> bytes, std::size_t limit, Send send) {
  for (std::size_t at = 0; at < bytes.size(); at += limit)
    send(bytes.data() + at, static_cast<int>(std::min(limit, bytes.size() - at)));
}

// One collective and its messages; call_watch.h tells how it is checked. It is made on one rank too, so that
// a mistake does not wait for a cluster to show.
class Collective {
 public:
  template <class... Args>
  Collective(detail::Group* group, fmt::format_string<Args...> primitive, Args&&... args) : group_(group) {
    // Every transport of Open MPI has this many tags.
    constexpr std::uint64_t kTags = 1 << 23;
    if (detail::current_block != nullptr)
      fail("a collective operation was called inside a model's block, where ranks do not keep in step");
    if (group == nullptr) return;
    if (group->process != getpid()) fail("a forked process cannot take part in its parent's job");
    if (const auto& mistake = group->watch->mistake()) throw Error(*mistake);
    const std::uint64_t call =
        group->watch->enter(group->members, fmt::format(primitive, std::forward<Args>(args)...));
    group->history = detail::scramble(group->history + call);
    tag_ = static_cast<int>(group->history % kTags);
  }

  void send(const std::byte* data, int count, int peer) {
    MPI_Isend(data, count, MPI_BYTE, peer, tag_, group_->handle, &requests_.emplace_back());
  }

  void receive(std::byte* data, int count, MPI_Message& message) {
    MPI_Imrecv(data, count, MPI_BYTE, &message, &requests_.emplace_back());
  }

  // Waits for a peer's next message of unknown size, and returns that.
  int probe(int peer, MPI_Message& message) {
    MPI_Status status;
    wait_until([&](int* found) { MPI_Improbe(peer, tag_, group_->handle, found, &message, &status); });
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes;
  }

  void exchange(Messages sends, Messages receives, std::size_t limit) {
    for (const Communicator::Message& message : receives) {
      in_pieces(message.bytes, limit, [&](std::byte* data, int count) {
        MPI_Irecv(data, count, MPI_BYTE, message.peer, tag_, group_->handle, &requests_.emplace_back());
      });
    }
    for (const Communicator::Message& message : sends)
      in_pieces(message.bytes, limit, [&](std::byte* data, int count) { send(data, count, message.peer); });
    wait_for_all();
  }

  void wait_for_all() {
    wait_until([&](int* done) {
      MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), done, MPI_STATUSES_IGNORE);
    });
    requests_.clear();
  }

 private:
  // MPI moves messages only while it is polled, so spare work comes in between polls.
  template <class Poll>
  void wait_until(const Poll& poll) {
    // A rank that is level with the others needs a few polls, and keeps its spare work for a real wait.
    constexpr auto kPatience = std::chrono::microseconds(50);
    const detail::OverlappedWork* spare = detail::OverlappedWork::current;
    while (!group_->watch->mistake()) {
      for (const auto end = std::chrono::steady_clock::now() + kPatience;
           std::chrono::steady_clock::now() < end;) {
        int done = 0;
        poll(&done);
        if (done != 0) return;
      }
      if (spare != nullptr && !spare->do_some()) spare = nullptr;
      group_->watch->look_around();
    }
    for (MPI_Request& request : requests_) {
      MPI_Cancel(&request);
      MPI_Request_free(&request);
    }
    throw Error(*group_->watch->mistake());
  }

  detail::PhaseTimer timer_{detail::Phase::exchange};
  detail::Group* group_;
  int tag_ = 0;
  std::vector<MPI_Request> requests_;
};

void require_rank(std::string_view collective, int rank, int ranks) {
  if (rank < 0 || rank >= ranks) fail("{}: {} is not one of the {} ranks", collective, rank, ranks);
}

// What MPI does for a rank that writes to itself.
void exchange_alone(std::span<const Communicator::Message> sends,
                    std::span<const Communicator::Message> receives) {
  const auto size = [](const Communicator::Message& message) { return message.bytes.size(); };
  if (!std::ranges::equal(sends, receives, {}, size, size)) fail("exchange: sends and receives do not match");
  for (std::size_t i = 0; i < sends.size(); ++i) std::ranges::copy(sends[i].bytes, receives[i].bytes.begin());
}

}  // namespace

detail::Failure detail::Failure::current() {
  try {
    throw;
  } catch (const Stopped& stop) {
    return {Kind::stopped, stop.what()};
  } catch (const NoRoom& error) {
    return {Kind::room, error.what()};
  } catch (const DamagedCheckpoint& error) {
    return {Kind::damage, error.what()};
  } catch (const InputError& error) {
    return {Kind::input, error.what()};
  } catch (const OutOfMemory& error) {
    return {Kind::memory, error.what()};
  } catch (const std::bad_alloc&) {
    return {Kind::memory, "out of memory"};
  } catch (const std::exception& error) {
    return {Kind::other, error.what()};
  } catch (...) {
    return {Kind::other, "an exception that is not a std::exception"};
  }
}

void detail::Failure::raise() const {
  if (kind == Kind::stopped) throw Stopped();
  if (kind == Kind::input) throw InputError(message);
  if (kind == Kind::room) throw NoRoom(message);
  if (kind == Kind::damage) throw DamagedCheckpoint(message);
  if (kind == Kind::memory) throw OutOfMemory(message);
  throw Error(message);
}

Communicator::Communicator(std::shared_ptr<detail::Group> group) {
  MPI_Comm_rank(group->handle, &rank_);
  MPI_Comm_size(group->handle, &size_);
  if (size_ > 1) group_ = std::move(group);
}

Communicator Communicator::split(int colour) const {
  const CallName call("split");
  const std::vector<std::vector<int>> colours = all_gather(std::vector{colour});
  std::vector<int> members;
  for (int peer = 0; peer < size_; ++peer) {
    if (colours[peer][0] < 0) fail("split: a colour must not be negative, but is {}", colours[peer][0]);
    if (group_ && colours[peer][0] == colour) members.push_back((*group_->members)[peer]);
  }
  if (!group_) return *this;
  const auto group = std::make_shared<detail::Group>();
  MPI_Comm_split(group_->handle, colour, rank_, &group->handle);
  group->watch = group_->watch;
  group->members = std::make_shared<std::vector<int>>(std::move(members));
  Communicator part(group);
  part.message_limit_ = message_limit_;
  return part;
}

Communicator Communicator::node() const {
  const CallName call("node");
  barrier();
  if (!group_) return *this;
  detail::Group shared;
  MPI_Comm_split_type(group_->handle, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &shared.handle);
  int first = rank_;
  MPI_Bcast(&first, 1, MPI_INT, 0, shared.handle);
  return split(first);
}

void Communicator::barrier() const {
  const CallName call("barrier");
  sum(0);
}

// By recursive doubling, since MPI's own collectives take no tag. Each rank beyond the last power of two
// leaves its part to a partner.
void Communicator::reduce(std::string_view name, std::span<Index> values,
                          Index (*combine)(Index, Index)) const {
  Collective collective(group_.get(), "{} of {} value(s)", name, values.size());
  if (!group_) return;
  count_message(values.size_bytes());
  std::vector<Index> others(values.size());
  const auto trade = [&](int peer, std::span<Index> out, std::span<Index> in) {
    const Message sent{peer, std::as_writable_bytes(out)}, received{peer, std::as_writable_bytes(in)};
    collective.exchange({&sent, 1}, {&received, 1}, message_limit_);
    if (in.data() == others.data()) std::ranges::transform(values, others, values.begin(), combine);
  };
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(size_)));
  if (rank_ >= core) {
    trade(rank_ - core, values, {});
    return trade(rank_ - core, {}, values);
  }
  if (rank_ + core < size_) trade(rank_ + core, {}, others);
  for (int bit = 1; bit < core; bit *= 2) trade(rank_ ^ bit, values, others);
  if (rank_ + core < size_) trade(rank_ + core, values, {});
}

void Communicator::sum(std::span<Index> values) const {
  reduce("sum", values,
         [](Index a, Index b) { return static_cast<Index>(static_cast<std::uint64_t>(a) + b); });
}

void Communicator::min(std::span<Index> values) const {
  reduce("min", values, [](Index a, Index b) { return std::min(a, b); });
}

Index Communicator::max(Index value) const {
  reduce("max", {&value, 1}, [](Index a, Index b) { return std::max(a, b); });
  return value;
}

Index Communicator::sum(Index value) const {
  sum({&value, 1});
  return value;
}

Index Communicator::min(Index value) const {
  min({&value, 1});
  return value;
}

void Communicator::together(const std::function<void()>& work) const {
  std::optional<detail::Failure> failure;
  try {
    work();
  } catch (...) {
    failure = detail::Failure::current();
  }
  Index lowest = failure ? rank_ : size_;
  reduce("together", {&lowest, 1}, [](Index a, Index b) { return std::min(a, b); });
  const auto first = static_cast<int>(lowest);
  if (first == size_) return;
  detail::Failure agreed = failure.value_or(detail::Failure{});
  broadcast(std::as_writable_bytes(std::span(&agreed.kind, 1)), first);
  agreed.message = broadcast(agreed.message, first);
  agreed.raise();
}

void Communicator::on_first_rank(const std::function<void()>& work) const {
  together([&] {
    if (rank_ == 0) work();
  });
}

std::vector<std::string> Communicator::gather(const std::vector<std::string>& mine) const {
  std::vector<std::size_t> sizes;
  std::vector<char> bytes;
  for (const std::string& text : mine) {
    sizes.push_back(text.size());
    bytes.insert(bytes.end(), text.begin(), text.end());
  }
  bytes = gather(std::move(bytes));
  std::vector<std::string> all;
  const char* next = bytes.data();
  for (const std::size_t size : gather(std::move(sizes)))
    all.emplace_back(std::exchange(next, next + size), size);
  return all;
}

void Communicator::exchange(std::span<const Message> sends, std::span<const Message> receives) const {
  Collective collective(group_.get(), "exchange");
  for (const Message& message : sends) require_rank("exchange", message.peer, size_);
  for (const Message& message : receives) require_rank("exchange", message.peer, size_);
  if (!group_) return exchange_alone(sends, receives);
  for (const Message& message : sends)
    in_pieces(message.bytes, message_limit_, [](std::byte* /*data*/, int count) { count_message(count); });
  collective.exchange(sends, receives, message_limit_);
}

// Each message goes in full pieces and a last one that is not full, so its receiver needs no count.
void Communicator::exchange_any(std::string_view name, std::size_t value_bytes, std::size_t parts,
                                const Outgoing& outgoing, const Incoming& incoming) const {
  Collective collective(group_.get(), "{} of {}-byte values", name, value_bytes);
  if (static_cast<Index>(parts) != size_) fail("all_to_all: {} parts for {} ranks", parts, size_);
  if (!group_) return;
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    const std::span<const std::byte> bytes = outgoing(peer);
    for (std::size_t at = 0; at <= bytes.size(); at += message_limit_) {
      const auto count = static_cast<int>(std::min(message_limit_, bytes.size() - at));
      count_message(count);
      collective.send(bytes.data() + at, count, peer);
    }
  }
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + size_ - distance) % size_;
    for (std::size_t at = 0;; at += message_limit_) {
      MPI_Message message = MPI_MESSAGE_NULL;
      const int count = collective.probe(peer, message);
      std::byte* to = incoming(peer, at + count) + at;
      if (std::cmp_less(count, message_limit_)) {
        collective.receive(to, count, message);
        break;
      }
      MPI_Mrecv(to, count, MPI_BYTE, &message, MPI_STATUS_IGNORE);  // before the buffer grows again
    }
  }
  collective.wait_for_all();
}

void Communicator::broadcast(std::span<std::byte> bytes, int root) const {
  require_rank("broadcast", root, size_);
  // MPI's broadcast takes no tag, so the ranks first make sure that they are all in this one.
  const std::string name = fmt::format("broadcast of {} bytes from rank {}", bytes.size(), root);
  const CallName call(name);
  sum(0);
  if (!group_) return;
  const detail::PhaseTimer timer(detail::Phase::exchange);
  in_pieces(bytes, message_limit_, [&](std::byte* data, int count) {
    if (rank_ == root) count_message(count);
    MPI_Bcast(data, count, MPI_BYTE, root, group_->handle);
  });
}

std::string Communicator::broadcast(std::string text, int root) const {
  std::size_t size = text.size();
  broadcast(std::as_writable_bytes(std::span(&size, 1)), root);
  text.resize(size);
  broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

void Communicator::set_message_limit(std::size_t bytes) {
  if (bytes < 1 || bytes > INT_MAX)
    fail("the message limit must be from 1 to {} bytes, not {}", INT_MAX, bytes);
  message_limit_ = bytes;
}

}  // namespace shardgrad
