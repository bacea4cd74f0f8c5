#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <string>

namespace shardgrad::detail {

/// Owns an MPI communicator.
struct Group {
  Group() = default;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0 && handle != MPI_COMM_NULL) MPI_Comm_free(&handle);
  }

  MPI_Comm handle = MPI_COMM_NULL;
};

/// An exception in a form that can travel between ranks.
struct Failure {
  enum class Kind : std::uint8_t { other, input, stopped };

  static Failure current();
  [[noreturn]] void raise() const;

  Kind kind = Kind::other;
  std::string message;
};

}  // namespace shardgrad::detail
