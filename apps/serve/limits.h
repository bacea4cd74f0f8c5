#pragma once

#include "shardgrad/core/dtype.h"

namespace shardgrad::serve {

struct Limits {
  Index body_bytes = Index{16} << 20;
  Index rows = 10'000;
  Index connections = 1024;
  double idle_seconds = 30;  ///< also for sending one request, and for taking its answer
};

constexpr Index kMostHeaderBytes = 16 << 10;
/// An explanation scores hundreds of rows for each column.
constexpr Index kMostExplained = 16, kMostExplainedBytes = 256 << 10;
/// In the context of a recommendation, whose columns no model has sifted.
constexpr Index kMostContextColumns = 1000;

}  // namespace shardgrad::serve
