#pragma once

// How ranks find out that they make different collective calls.
//
// The tag of every message is a hash of all calls that its group has made, so messages of different calls
// never match, and no rank gets wrong data. The ranks wait instead. One that has waited for a while tells the
// others which call it is in. Any two ranks must make their common calls in one order, so a rank that has
// made another call in that place has found the mistake, and raises the alarm. Ranks that do not wait send
// nothing.

#include <mpi.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

/// Ranks are numbered as in the whole job.
class CallWatch {
 public:
  using Members = std::shared_ptr<const std::vector<int>>;  ///< in order
  /// The name of a rank's last call.
  static constexpr std::string_view kEnded = "the end";

  /// `channel` is a copy of the world for this alone.
  explicit CallWatch(MPI_Comm channel);

  /// Notes that this rank begins a collective, under the present `CallName`s. Returns a hash of the call.
  std::uint64_t enter(const Members& members, std::string_view primitive);
  /// Call it again and again while waiting in the last call.
  void look_around();
  /// Once set, the ranks cannot work together any more.
  const std::optional<std::string>& mistake() const { return mistake_; }
  /// A collective that takes in the reports still under way, which MPI would complain of as it ends.
  void close();

 private:
  using Clock = std::chrono::steady_clock;
  struct Call {
    Members members;
    std::string text;  // the names, a line break, and the details
  };
  struct Report {
    Index place;  // among the calls that the two ranks have in common; 0 for an alarm
    std::string text;
  };
  using RankInCall = std::pair<int, std::string>;

  void send(int peer, const Report& report);
  void receive();
  void take_reports();
  // Null if it is too long ago.
  const Call* call_with(int peer, Index place) const;
  void raise_alarm(RankInCall first, RankInCall second);

  MPI_Comm channel_;
  int rank_ = 0;
  std::vector<Call> recent_;  // a ring
  std::size_t calls_ = 0;
  std::vector<Index> common_calls_, sent_;  // by peer
  Index received_ = 0;
  std::map<int, Report> reports_;  // of calls that this rank has not compared yet
  std::optional<Clock::time_point> waiting_since_;
  bool has_reported_ = false;
  std::optional<std::string> mistake_;
};

}  // namespace shardgrad::detail
