#pragma once

// A run's figures, as its files hold them.

#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

using Figures = std::vector<std::pair<std::string, double>>;

/// Under the names that they have in JSON.
Figures figures_of(const OutputScores& output);
double examples_per_second(const Summary& summary);

/// A line of metrics.jsonl.
std::string to_json(const Progress& progress);
std::string to_json(const Summary& summary);
/// Tags and values for TensorBoard.
Figures scalars_of(const Progress& progress);

}  // namespace shardgrad::ctr::detail
