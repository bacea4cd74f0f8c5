#pragma once

#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {

/// In seconds since 1970. Nothing if the cell is missing or bad.
std::optional<double> time_in(const Cell& cell, const TimeSpec& spec);

/// The number that a model gets of a time: the hours from its origin, or from the row's time, to it.
std::optional<float> hours_to(std::optional<double> time, const TimeSpec& spec,
                              std::optional<double> row_time);

/// Writes those numbers, once all cells of the row have been read.
void encode_distances(RowFeatures& row);

}  // namespace shardgrad::detail
