#pragma once

// Reading and writing times. Each moment has one plain spelling, whichever program wrote it:
// 2024-03-09 14:05:00.25, in UTC. Midnight is the date alone, since a column of dates is a column of
// timestamps to pandas.

#include <optional>

#include "shardgrad/io/dataset.h"
#include "shardgrad/io/sources/cells.h"

namespace shardgrad::detail {

constexpr Index kSecondsPerHour = 3600, kSecondsPerDay = 86'400;

/// In the order of `TimeFormat`.
inline constexpr std::array kTimeFormatNames = {"plain",    "dmy",   "mdy",   "ymd",  "unix",
                                                "s",        "ms",    "us",    "ns",   "yyyymmdd",
                                                "yymmddhh", "excel", "clock", "count"};

/// `ticks` count from 1970.
Moment moment_at(Index ticks, Index ticks_per_second);
std::string_view spelled_time(Moment moment, NumberText& buffer);
/// To the second, for people.
std::string time_in_words(double seconds);
/// As in 14:05:00.25. `ticks` count from midnight.
std::string_view spelled_time_of_day(Index ticks, Index ticks_per_second, NumberText& buffer);
/// Nothing unless the text is a date as in 2024-03-09, with or without a time and a zone, or a time of day.
/// Saved models hash what this gives, so it must not learn more spellings.
std::optional<std::string_view> plain_time(std::string_view text, NumberText& buffer);

/// Whatever the format, it also reads a time that can mean only one thing. A time of day lies in 1970.
std::optional<Moment> moment_in(const Cell& cell, TimeFormat format);
/// Whether the text is empty, a word such as NaT or never, 0, -1 or 0000-00-00.
bool is_no_time(std::string_view text);
/// To follow the cell in a message.
std::string why_no_time(const Cell& cell, TimeFormat format);
/// Whether it is what programs write for no time, or for no end: 1970-01-01, 0001-01-01 or 9999-12-31.
bool is_placeholder(Moment moment);
/// Of a Unix time from 1980 to 2100, whose size tells its unit. 0 for any other number.
Index ticks_per_second_of(double number);

/// Of a span such as 7d, 36h or 90m.
std::optional<double> seconds_in(std::string_view span);

}  // namespace shardgrad::detail
