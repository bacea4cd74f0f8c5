#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace shardgrad::detail {

enum class Phase : std::uint8_t { other, read, route, serve, compute, reduce, update, exchange };
constexpr std::array<std::string_view, 8> kPhaseNames = {"other",   "read",   "route",  "serve",
                                                         "compute", "reduce", "update", "exchange"};

/// Where the time of the thread that drives the steps has gone, and what it has sent to other ranks.
struct Profile {
  std::array<double, kPhaseNames.size()> seconds{};
  std::int64_t bytes_sent = 0;
  std::int64_t messages_sent = 0;
  bool times_ops = false;
  /// By layer and op: the seconds of all this rank's threads, forward and backward.
  std::map<std::pair<std::string, std::string>, std::array<double, 2>> ops;
  Phase phase = Phase::other;
  std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();

  /// Returns the phase that ends.
  Phase enter(Phase next) {
    const auto now = std::chrono::steady_clock::now();
    const Phase ended = phase;
    seconds[static_cast<std::size_t>(ended)] += std::chrono::duration<double>(now - since).count();
    since = now;
    phase = next;
    return ended;
  }
};

inline thread_local Profile profile;

/// While it lives, this thread's time and traffic go to another profile.
class ProfileScope {
 public:
  explicit ProfileScope(Profile& other) : other_(&other) {
    std::swap(profile, other);
    profile.since = std::chrono::steady_clock::now();
  }
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;
  ~ProfileScope() {
    profile.enter(Phase::other);
    std::swap(profile, *other_);
  }

 private:
  Profile* other_;
};

/// Charges a scope's time, less that of the timers inside it, to a phase.
class PhaseTimer {
 public:
  explicit PhaseTimer(Phase phase) : outer_(profile.enter(phase)) {}
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;
  ~PhaseTimer() { profile.enter(outer_); }

 private:
  Phase outer_;
};

}  // namespace shardgrad::detail
