#include "shardgrad/dist/comm/call_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/dist/comm/call_name.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kRecentCalls = 256;
constexpr auto kLongWait = std::chrono::milliseconds(500);
// Open MPI sends so short a message without waiting for its receiver.
constexpr std::size_t kLongestReport = 1000;

}  // namespace

CallWatch::CallWatch(MPI_Comm channel) : channel_(channel), recent_(kRecentCalls) {
  int ranks = 0;
  MPI_Comm_rank(channel, &rank_);
  MPI_Comm_size(channel, &ranks);
  common_calls_.resize(ranks);
  sent_.resize(ranks);
}

std::uint64_t CallWatch::enter(const Members& members, std::string_view primitive) {
  Call& call = recent_[calls_++ % kRecentCalls];
  call.members = members;
  std::string details(primitive);
  call.text.clear();
  for (const CallName* each = CallName::innermost; each != nullptr; each = each->outer) {
    call.text.append(call.text.empty() ? "" : " in ").append(each->name);
    if (!each->subject.empty()) call.text.append(" of '").append(each->subject).append("'");
    if (each->owner != 0) details += fmt::format(", on store or optimizer {}", each->owner);
  }
  call.text.append(call.text.empty() ? primitive : "").append("\n").append(details);
  for (const int peer : *members) ++common_calls_[peer];
  waiting_since_.reset();
  has_reported_ = false;
  // A rank that never waits long must not let the others' reports pile up.
  if (calls_ % kRecentCalls == 0) take_reports();
  return hash_text(call.text);
}

void CallWatch::look_around() {
  if (!waiting_since_) waiting_since_ = Clock::now();
  if (mistake_ || Clock::now() < *waiting_since_ + kLongWait) return;
  if (!std::exchange(has_reported_, true)) {
    const Call& call = recent_[(calls_ - 1) % kRecentCalls];
    for (const int peer : *call.members) send(peer, {common_calls_[peer], call.text});
  }
  take_reports();
}

void CallWatch::send(int peer, const Report& report) {
  if (peer == rank_) return;
  const std::string bytes = std::string(reinterpret_cast<const char*>(&report.place), sizeof report.place) +
                            report.text.substr(0, kLongestReport);
  MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, channel_);
  ++sent_[peer];
}

void CallWatch::receive() {
  std::string bytes(sizeof(Index) + kLongestReport, '\0');
  MPI_Status status;
  MPI_Recv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, MPI_ANY_SOURCE, 0, channel_, &status);
  ++received_;
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  Report report{0, bytes.substr(sizeof(Index), size - sizeof(Index))};
  std::memcpy(&report.place, bytes.data(), sizeof(Index));
  if (report.place == 0) {
    mistake_ = report.text;
  } else {
    reports_[status.MPI_SOURCE] = report;
  }
}

void CallWatch::take_reports() {
  for (int found = 1; found != 0;) {
    MPI_Iprobe(MPI_ANY_SOURCE, 0, channel_, &found, MPI_STATUS_IGNORE);
    if (found != 0) receive();
  }
  std::erase_if(reports_, [&](const auto& entry) {
    const auto& [peer, report] = entry;
    if (report.place > common_calls_[peer]) return false;
    if (const Call* mine = call_with(peer, report.place);
        !mistake_ && mine != nullptr && mine->text.substr(0, kLongestReport) != report.text)
      raise_alarm({rank_, mine->text}, {peer, report.text});
    return true;
  });
}

const CallWatch::Call* CallWatch::call_with(int peer, Index place) const {
  Index count = common_calls_[peer];
  for (std::size_t age = 1; age <= std::min(calls_, kRecentCalls); ++age) {
    const Call& call = recent_[(calls_ - age) % kRecentCalls];
    if (std::ranges::binary_search(*call.members, peer) && count-- == place) return &call;
  }
  return nullptr;
}

void CallWatch::raise_alarm(RankInCall first, RankInCall second) {
  if (second < first) std::swap(first, second);
  const auto names = [](const RankInCall& each) { return each.second.substr(0, each.second.find('\n')); };
  const auto in_words = [&](const RankInCall& each) {
    if (names(each) == kEnded) return fmt::format("rank {} has ended", each.first);
    if (names(first) != names(second)) return fmt::format("rank {} calls {}", each.first, names(each));
    return fmt::format("rank {} calls {} ({})", each.first, names(each),
                       each.second.substr(each.second.find('\n') + 1));
  };
  mistake_ = fmt::format("{}, while {}; all ranks must make the same collective calls, in the same order",
                         in_words(first), in_words(second));
  for (int peer = 0; peer < std::ssize(sent_); ++peer) send(peer, {0, *mistake_});
}

void CallWatch::close() {
  Index expected = 0;
  MPI_Reduce_scatter_block(sent_.data(), &expected, 1, MPI_INT64_T, MPI_SUM, channel_);
  while (received_ < expected) receive();
}

}  // namespace shardgrad::detail
