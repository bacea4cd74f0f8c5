#include "shardgrad/dist/communicator.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/error.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/comm/group.h"
#include "shardgrad/dist/comm/overlapped_work.h"

namespace shardgrad {
namespace {

constexpr int kAnySizeTag = 1;

// Brackets every collective, on one rank too, so that a mistake does not wait for a cluster to show.
class Collective {
 public:
  Collective() {
    if (detail::current_block != nullptr) {
      fail("a collective operation was called inside a model's block, where ranks do not keep in step");
    }
  }

 private:
  detail::PhaseTimer timer_{detail::Phase::exchange};
};

void count_message(std::size_t bytes) {
  detail::profile.bytes_sent += static_cast<Index>(bytes);
  ++detail::profile.messages_sent;
}

template <class T, class Send>
void in_pieces(std::span<T> values, std::size_t limit_bytes, Send send) {
  const std::size_t most = std::max<std::size_t>(1, limit_bytes / sizeof(T));
  for (std::size_t at = 0; at < values.size(); at += most) {
    send(values.data() + at, static_cast<int>(std::min(most, values.size() - at)));
  }
}

// MPI moves messages only while it is polled, so spare work comes in between polls. Returns false once there
// is none left.
bool work_until(const std::function<bool()>& is_done) {
  // A rank that is level with the others needs a few polls, and keeps its spare work for a real wait.
  constexpr auto kPatience = std::chrono::microseconds(50);
  if (detail::OverlappedWork::current == nullptr) return false;
  do {
    const auto start = std::chrono::steady_clock::now();
    do {
      if (is_done()) return true;
    } while (std::chrono::steady_clock::now() - start < kPatience);
  } while (detail::OverlappedWork::current->do_some());
  return false;
}

void wait_for(std::span<MPI_Request> requests) {
  const auto count = static_cast<int>(requests.size());
  const bool is_done = work_until([&] {
    int done = 0;
    MPI_Testall(count, requests.data(), &done, MPI_STATUSES_IGNORE);
    return done != 0;
  });
  if (!is_done) MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
}

// Waits for a peer's next message of unknown size, and returns that.
int probe(int peer, MPI_Comm handle, MPI_Message& message) {
  MPI_Status status;
  const bool has_come = work_until([&] {
    int found = 0;
    MPI_Improbe(peer, kAnySizeTag, handle, &found, &message, &status);
    return found != 0;
  });
  if (!has_come) MPI_Mprobe(peer, kAnySizeTag, handle, &message, &status);
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  return bytes;
}

void reduce(const detail::Group* group, std::span<Index> values, std::size_t limit, MPI_Op op) {
  const Collective collective;
  if (group == nullptr) return;
  in_pieces(values, limit, [&](Index* data, int count) {
    count_message(count * sizeof(Index));
    if (detail::OverlappedWork::current == nullptr) {
      MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT64_T, op, group->handle);
      return;
    }
    std::vector<MPI_Request> request(1);
    MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT64_T, op, group->handle, request.data());
    wait_for(request);
  });
}

Communicator with_limit(std::shared_ptr<detail::Group> group, std::size_t message_limit) {
  Communicator communicator(std::move(group));
  communicator.set_message_limit(message_limit);
  return communicator;
}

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
  } catch (const InputError& error) {
    return {Kind::input, error.what()};
  } catch (const std::bad_alloc&) {
    return {Kind::other, "out of memory"};
  } catch (const std::exception& error) {
    return {Kind::other, error.what()};
  } catch (...) {
    return {Kind::other, "an exception that is not a std::exception"};
  }
}

void detail::Failure::raise() const {
  if (kind == Kind::stopped) throw Stopped();
  if (kind == Kind::input) throw InputError(message);
  throw Error(message);
}

Communicator::Communicator(std::shared_ptr<detail::Group> group) {
  MPI_Comm_rank(group->handle, &rank_);
  MPI_Comm_size(group->handle, &size_);
  if (size_ > 1) group_ = std::move(group);
}

Communicator Communicator::split(int colour) const {
  if (const Index least = min(colour); least < 0)
    fail("split: a colour must not be negative, but is {}", least);
  if (!group_) return *this;
  const auto part = std::make_shared<detail::Group>();
  MPI_Comm_split(group_->handle, colour, rank_, &part->handle);
  return with_limit(part, message_limit_);
}

Communicator Communicator::node() const {
  const Collective collective;
  if (!group_) return *this;
  const auto part = std::make_shared<detail::Group>();
  MPI_Comm_split_type(group_->handle, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part->handle);
  return with_limit(part, message_limit_);
}

void Communicator::barrier() const { sum(0); }

void Communicator::sum(std::span<Index> values) const {
  reduce(group_.get(), values, message_limit_, MPI_SUM);
}
void Communicator::min(std::span<Index> values) const {
  reduce(group_.get(), values, message_limit_, MPI_MIN);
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
  const auto first = static_cast<int>(min(failure ? rank_ : size_));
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
  const Collective collective;
  for (const Message& message : sends) require_rank("exchange", message.peer, size_);
  for (const Message& message : receives) require_rank("exchange", message.peer, size_);
  if (!group_) return exchange_alone(sends, receives);
  std::vector<MPI_Request> requests;
  for (const Message& message : receives) {
    in_pieces(message.bytes, message_limit_, [&](std::byte* data, int count) {
      MPI_Irecv(data, count, MPI_BYTE, message.peer, 0, group_->handle, &requests.emplace_back());
    });
  }
  for (const Message& message : sends) {
    in_pieces(message.bytes, message_limit_, [&](std::byte* data, int count) {
      count_message(count);
      MPI_Isend(data, count, MPI_BYTE, message.peer, 0, group_->handle, &requests.emplace_back());
    });
  }
  wait_for(requests);
}

// Each message goes in full pieces and a last one that is not full, so its receiver needs no count.
void Communicator::exchange_any(std::size_t parts, const Outgoing& outgoing, const Incoming& incoming) const {
  const Collective collective;
  if (static_cast<Index>(parts) != size_) fail("all_to_all: {} parts for {} ranks", parts, size_);
  if (!group_) return;
  std::vector<MPI_Request> requests;
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + distance) % size_;
    const std::span<const std::byte> bytes = outgoing(peer);
    for (std::size_t at = 0; at <= bytes.size(); at += message_limit_) {
      const auto count = static_cast<int>(std::min(message_limit_, bytes.size() - at));
      count_message(count);
      MPI_Isend(bytes.data() + at, count, MPI_BYTE, peer, kAnySizeTag, group_->handle,
                &requests.emplace_back());
    }
  }
  for (int distance = 1; distance < size_; ++distance) {
    const int peer = (rank_ + size_ - distance) % size_;
    for (std::size_t at = 0;; at += message_limit_) {
      MPI_Message message = MPI_MESSAGE_NULL;
      const int count = probe(peer, group_->handle, message);
      std::byte* to = incoming(peer, at + count) + at;
      if (std::cmp_less(count, message_limit_)) {
        MPI_Imrecv(to, count, MPI_BYTE, &message, &requests.emplace_back());
        break;
      }
      MPI_Mrecv(to, count, MPI_BYTE, &message, MPI_STATUS_IGNORE);  // before the buffer grows again
    }
  }
  wait_for(requests);
}

void Communicator::broadcast(std::span<std::byte> bytes, int root) const {
  const Collective collective;
  require_rank("broadcast", root, size_);
  if (!group_) return;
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
