#include "shardgrad/io/sources/times.h"

#include <fmt/compile.h>

#include <charconv>
#include <chrono>
#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/written_dates.h"

namespace shardgrad::detail {
namespace {

constexpr Index kNanosPerSecond = 1'000'000'000;
constexpr Index kFractionsPerNano = 1'000'000'000;
// Some databases write infinity as the largest number, which no calendar holds.
constexpr Index kMostDays = 10'000'000;

std::optional<Moment> if_in_calendar(Moment moment) {
  return std::abs(moment.whole / kSecondsPerDay) < kMostDays ? std::optional(moment) : std::nullopt;
}

// Rounds down, so that the remainder is never negative.
std::pair<Index, Index> divide_down(Index value, Index divisor) {
  const Index borrowed = value % divisor < 0 ? 1 : 0;
  return {value / divisor - borrowed, value % divisor + borrowed * divisor};
}

char* write_clock(char* out, Index seconds, Index nanos) {
  out =
      fmt::format_to(out, FMT_COMPILE("{:02}:{:02}:{:02}"), seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (nanos == 0) return out;
  out = fmt::format_to(out, FMT_COMPILE(".{:09}"), nanos);
  while (out[-1] == '0') --out;
  return out;
}

// Takes one of `marks`, if there are any, and then exactly so many digits off the front.
std::optional<int> take_field(std::string_view& text, std::string_view marks, std::size_t digits) {
  const std::size_t start = marks.empty() ? 0 : 1;
  if (text.size() < start + digits || (start == 1 && marks.find(text[0]) == std::string_view::npos) ||
      !all_digits(text.substr(start, digits)))
    return std::nullopt;
  int value = 0;
  for (const char digit : text.substr(start, digits)) value = 10 * value + (digit - '0');
  text.remove_prefix(start + digits);
  return value;
}

Index take_nanos(std::string_view& text) {
  if (!text.starts_with('.')) return 0;
  text.remove_prefix(1);
  Index nanos = 0;
  for (Index place = kNanosPerSecond / 10; const std::optional<int> digit = take_field(text, "", 1);
       place /= 10)
    nanos += *digit * place;
  return nanos;
}

// Z, UTC, +02, +0200 or +02:00, as seconds ahead of UTC.
std::optional<Index> zone_offset(std::string_view text) {
  if (text.empty() || text == "Z" || text == " UTC") return 0;
  const Index sign = text[0] == '-' ? -1 : 1;
  const std::optional<int> hours = take_field(text, "+-", 2);
  const std::optional<int> minutes = text.empty() ? 0 : take_field(text, text[0] == ':' ? ":" : "", 2);
  if (!hours || !minutes || !text.empty()) return std::nullopt;
  return sign * (*hours * 3600 + *minutes * 60);
}

// As an id, even 25:99 has a spelling.
std::optional<Moment> date_in(std::string_view text, bool takes_any_clock) {
  const std::optional<int> year = take_field(text, "", 4), month = take_field(text, "-", 2),
                           day = take_field(text, "-", 2);
  if (!year || !month || !day) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(*year) / *month / *day;
  if (!date.ok()) return std::nullopt;
  const Index midnight = std::chrono::sys_days(date).time_since_epoch().count() * kSecondsPerDay;
  if (text.empty()) return Moment{midnight};

  const std::optional<int> hour = take_field(text, " T", 2), minute = take_field(text, ":", 2);
  const int second = take_field(text, ":", 2).value_or(0);
  const Index nanos = take_nanos(text);
  const std::optional<Index> offset = zone_offset(text);
  if (!hour || !minute || !offset || (!takes_any_clock && (*hour > 24 || *minute > 59 || second > 60)))
    return std::nullopt;
  return Moment{midnight + *hour * 3600 + *minute * 60 + second - *offset, nanos * kFractionsPerNano};
}

}  // namespace

Moment moment_at(Index ticks, Index ticks_per_second) {
  const auto [seconds, rest] = divide_down(ticks, ticks_per_second);
  return {seconds, rest * (kNanosPerSecond / ticks_per_second) * kFractionsPerNano};
}

std::string_view spelled_time(Moment moment, NumberText& buffer) {
  const auto [days, of_day] = divide_down(moment.whole, kSecondsPerDay);
  if (std::abs(days) > kMostDays) return days > 0 ? "infinity" : "-infinity";
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  char* out = fmt::format_to(buffer.data(), FMT_COMPILE("{:04}-{:02}-{:02}"), int{date.year()},
                             unsigned{date.month()}, unsigned{date.day()});
  if (of_day == 0 && moment.fraction == 0) return {buffer.data(), out};
  *out = ' ';
  return {buffer.data(), write_clock(out + 1, of_day, moment.fraction / kFractionsPerNano)};
}

std::string time_in_words(double seconds) {
  NumberText buffer;
  return std::string(spelled_time({std::llround(std::floor(seconds))}, buffer));
}

std::string_view spelled_time_of_day(Index ticks, Index ticks_per_second, NumberText& buffer) {
  const auto [seconds, rest] = divide_down(ticks, ticks_per_second);
  return {buffer.data(), write_clock(buffer.data(), divide_down(seconds, kSecondsPerDay).second,
                                     rest * (kNanosPerSecond / ticks_per_second))};
}

std::optional<std::string_view> plain_time(std::string_view text, NumberText& buffer) {
  const std::optional<Moment> moment = date_in(text, /*takes_any_clock=*/true);
  if (!moment) {
    const std::optional<int> hour = take_field(text, "", 2), minute = take_field(text, ":", 2),
                             second = take_field(text, ":", 2);
    const Index nanos = take_nanos(text);
    if (!hour || !minute || !second || !text.empty()) return std::nullopt;
    return std::string_view(buffer.data(),
                            write_clock(buffer.data(), *hour * 3600 + *minute * 60 + *second, nanos));
  }
  return spelled_time(*moment, buffer);
}

Index ticks_per_second_of(double number) {
  for (Index ticks = 1; ticks <= kNanosPerSecond; ticks *= 1000) {
    if (const double seconds = number / static_cast<double>(ticks); seconds >= 3.15e8 && seconds < 4.11e9)
      return ticks;
  }
  return 0;
}

std::optional<Moment> moment_in(const Cell& cell, TimeFormat format) {
  using enum TimeFormat;
  if (cell.kind == Cell::Kind::time) return if_in_calendar(cell.time);
  NumberText buffer;
  const std::string_view text = spelled(cell, buffer);
  if (const std::optional<Moment> date = date_in(text, /*takes_any_clock=*/false)) return date;
  const std::optional<double> number = parse_number(text, cell.decimal_comma);
  if (!number || std::abs(*number) >= 0x1p63) return written_date(text, format);
  if (format == yyyymmdd || format == yymmddhh) {
    const auto digits = std::to_chars(buffer.begin(), buffer.end(), std::llround(*number));
    return written_date({buffer.data(), digits.ptr}, format);
  }
  if (constexpr double kDaysTo1970 = 25'569; format == excel && std::abs(*number) < kMostDays)
    return moment_at(std::llround((*number - kDaysTo1970) * kSecondsPerDay), 1);
  const double below = std::floor(*number);
  Moment ticks{static_cast<Index>(below),
               static_cast<Index>((*number - below) * kNanosPerSecond * kFractionsPerNano)};
  // A double would round nanoseconds since 1970.
  if (all_digits(text.substr(text.starts_with('-') ? 1 : 0)))
    std::from_chars(text.data(), text.data() + text.size(), ticks.whole);
  if (format == count) return ticks;
  const Index unit = format == s    ? 1
                     : format == ms ? 1'000
                     : format == us ? 1'000'000
                     : format == ns ? kNanosPerSecond
                                    : ticks_per_second_of(*number);
  if (unit == 0) return std::nullopt;
  Moment moment = moment_at(ticks.whole, unit);
  moment.fraction += ticks.fraction / unit;
  return if_in_calendar(moment);
}

bool is_no_time(std::string_view text) {
  return std::ranges::none_of(text, is_digit) || text.starts_with("0000-00-00") ||
         is_one_of(id_token(text, false), {"0", "-1"});
}

bool is_placeholder(Moment moment) {
  constexpr Index kYear100 = -59'011'459'200, kYear9000 = 221'845'392'000;
  return moment.whole == 0 || moment.whole == -1 || moment.whole < kYear100 || moment.whole > kYear9000;
}

std::string why_no_time(const Cell& cell, TimeFormat format) {
  if (format == TimeFormat::plain && (moment_in(cell, TimeFormat::dmy) || moment_in(cell, TimeFormat::mdy)))
    return advice(
        "leaves the order of day and month in doubt; write 2024-03-09, or train with `time_format` dmy or "
        "mdy");
  if (format == TimeFormat::plain) return "is not a time such as 2024-03-09 14:05:00";
  if (format == TimeFormat::count) return "is neither a number nor a date such as 2024-03-09 14:05:00";
  return advice("is not a time as the column writes them (`time_format {}`)",
                kTimeFormatNames.at(static_cast<std::size_t>(format)));
}

std::optional<double> seconds_in(std::string_view span) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({{"s", 1},
                                                                              {"m", 60},
                                                                              {"min", 60},
                                                                              {"h", kSecondsPerHour},
                                                                              {"d", kSecondsPerDay},
                                                                              {"w", 7 * kSecondsPerDay}});
  for (const auto& [unit, seconds] : kUnits) {
    const double number =
        span.ends_with(unit) ? parse_number(span.substr(0, span.size() - unit.size())).value_or(0) : 0;
    if (number > 0) return number * seconds;
  }
  return std::nullopt;
}

}  // namespace shardgrad::detail
