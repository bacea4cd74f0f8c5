#pragma once

// One spelling for each moment, whichever program wrote it: 2024-03-09 14:05:00.25, in UTC. Midnight is the
// date alone, since a column of dates is a column of timestamps to pandas.

#include <compare>
#include <optional>

#include "shardgrad/io/sources/cells.h"

namespace shardgrad::detail {

/// `ticks` count from 1970.
std::string_view spelled_time(Index ticks, Index ticks_per_second, NumberText& buffer);
/// As in 14:05:00.25. `ticks` count from midnight.
std::string_view spelled_time_of_day(Index ticks, Index ticks_per_second, NumberText& buffer);
/// Nothing unless the text is a date of ISO 8601, with or without a time and a zone, or a time of day.
std::optional<std::string_view> plain_time(std::string_view text, NumberText& buffer);

/// A point in time, which serves only to put rows in order.
struct Moment {
  Index whole = 0;     ///< for a date, seconds since 1970
  Index fraction = 0;  ///< in units of 1e-18

  auto operator<=>(const Moment&) const = default;
};

/// Nothing unless the cell is a number or such a date.
std::optional<Moment> moment_in(const Cell& cell);

}  // namespace shardgrad::detail
