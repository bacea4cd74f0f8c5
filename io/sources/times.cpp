#include "shardgrad/io/sources/times.h"

#include <fmt/compile.h>

#include <charconv>
#include <chrono>
#include <cmath>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::detail {
namespace {

constexpr Index kSecondsPerDay = 86'400;
constexpr Index kNanosPerSecond = 1'000'000'000;
constexpr Index kFractionsPerNano = 1'000'000'000;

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

std::string_view spelled_moment(Index seconds, Index nanos, NumberText& buffer) {
  const auto [days, of_day] = divide_down(seconds, kSecondsPerDay);
  // Some databases write infinity as the largest number, which no calendar holds.
  constexpr Index kMostDays = 10'000'000;
  if (std::abs(days) > kMostDays) return days > 0 ? "infinity" : "-infinity";
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  char* out = fmt::format_to(buffer.data(), FMT_COMPILE("{:04}-{:02}-{:02}"), int{date.year()},
                             unsigned{date.month()}, unsigned{date.day()});
  if (of_day == 0 && nanos == 0) return {buffer.data(), out};
  *out = ' ';
  return {buffer.data(), write_clock(out + 1, of_day, nanos)};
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

std::optional<Moment> date_in(std::string_view text) {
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
  if (!hour || !minute || !offset) return std::nullopt;
  return Moment{midnight + *hour * 3600 + *minute * 60 + second - *offset, nanos * kFractionsPerNano};
}

}  // namespace

std::string_view spelled_time(Index ticks, Index ticks_per_second, NumberText& buffer) {
  const auto [seconds, rest] = divide_down(ticks, ticks_per_second);
  return spelled_moment(seconds, rest * (kNanosPerSecond / ticks_per_second), buffer);
}

std::string_view spelled_time_of_day(Index ticks, Index ticks_per_second, NumberText& buffer) {
  const auto [seconds, rest] = divide_down(ticks, ticks_per_second);
  return {buffer.data(), write_clock(buffer.data(), divide_down(seconds, kSecondsPerDay).second,
                                     rest * (kNanosPerSecond / ticks_per_second))};
}

std::optional<std::string_view> plain_time(std::string_view text, NumberText& buffer) {
  const std::optional<Moment> moment = date_in(text);
  if (!moment) {
    const std::optional<int> hour = take_field(text, "", 2), minute = take_field(text, ":", 2),
                             second = take_field(text, ":", 2);
    const Index nanos = take_nanos(text);
    if (!hour || !minute || !second || !text.empty()) return std::nullopt;
    return std::string_view(buffer.data(),
                            write_clock(buffer.data(), *hour * 3600 + *minute * 60 + *second, nanos));
  }
  return spelled_moment(moment->whole, moment->fraction / kFractionsPerNano, buffer);
}

std::optional<Moment> moment_in(const Cell& cell) {
  NumberText buffer;
  const std::string_view text = spelled(cell, buffer);
  Index whole = 0;
  // A double would round nanoseconds since 1970.
  if (const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
      error == std::errc() && end == text.data() + text.size())
    return Moment{whole};
  const std::optional<double> number = parse_number(text, cell.decimal_comma);
  if (!number || std::abs(*number) >= 0x1p63) return date_in(text);
  const double below = std::floor(*number);
  return Moment{static_cast<Index>(below),
                static_cast<Index>((*number - below) * kNanosPerSecond * kFractionsPerNano)};
}

}  // namespace shardgrad::detail
