#pragma once

#include <mpi.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "shardgrad/dist/comm/call_watch.h"

namespace shardgrad::detail {

/// Owns an MPI communicator.
struct Group {
  Group() = default;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0 && handle != MPI_COMM_NULL && process == getpid()) MPI_Comm_free(&handle);
  }

  MPI_Comm handle = MPI_COMM_NULL;
  std::shared_ptr<CallWatch> watch;
  CallWatch::Members members;
  std::uint64_t history = 0;  ///< a hash of its calls so far
  pid_t process = getpid();   ///< since a forked child must leave MPI alone
};

/// An exception in a form that can travel between ranks.
struct Failure {
  enum class Kind : std::uint8_t { other, input, stopped, memory, room, damage };

  static Failure current();
  [[noreturn]] void raise() const;
  bool is_about_input() const { return kind == Kind::input || kind == Kind::room || kind == Kind::damage; }

  Kind kind = Kind::other;
  std::string message;
};

}  // namespace shardgrad::detail
