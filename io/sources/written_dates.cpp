// A date is cut into numbers, words and marks, in any order. Numbers belong to the date until that is whole
// or a colon shows the clock; a sign after the clock starts the zone.

#include "shardgrad/io/sources/written_dates.h"

#include <chrono>
#include <cmath>
#include <utility>

#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {
namespace {

constexpr std::array<std::string_view, 12> kMonthNames = {"january",   "february", "march",    "april",
                                                          "may",       "june",     "july",     "august",
                                                          "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdayNames = {"monday", "tuesday",  "wednesday", "thursday",
                                                           "friday", "saturday", "sunday"};
// In hours ahead of UTC. CST and IST are left out, since each names several zones.
constexpr auto kZones = std::to_array<std::pair<std::string_view, int>>({{"z", 0},
                                                                         {"utc", 0},
                                                                         {"gmt", 0},
                                                                         {"cet", 1},
                                                                         {"cest", 2},
                                                                         {"jst", 9},
                                                                         {"est", -5},
                                                                         {"edt", -4},
                                                                         {"pst", -8},
                                                                         {"pdt", -7}});
// The Chinese and Japanese signs for year, month and day, and spaces that do not break.
constexpr std::array<std::string_view, 5> kWideMarks = {"年", "月", "日", "\u00A0", "\u202F"};

class DateParser {
 public:
  DateParser(std::string_view text, TimeFormat format) : rest_(text), format_(format) {}

  std::optional<Moment> parse() {
    while (!rest_.empty()) {
      const bool is_read = is_digit(rest_[0])    ? take_number()
                           : is_letter(rest_[0]) ? take_word()
                                                 : take_mark();
      if (!is_read) return std::nullopt;
    }
    const bool is_clock_alone = format_ == TimeFormat::clock && nanos_ && count_ == 0 && month_ == 0;
    const std::optional<Index> day = is_clock_alone ? 0 : days_since_1970();
    if (!day) return std::nullopt;
    Moment moment = moment_at(nanos_.value_or(0), kNanos);
    moment.whole += *day * kSecondsPerDay - zone_;
    return moment;
  }

 private:
  static constexpr Index kNanos = 1'000'000'000;
  // Logs hold more births in the 1950s than dates in the 2050s.
  static constexpr int kLastShortYear = 45;

  static bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

  // Counts from 1, and is 0 unless the word starts one of the names.
  static int place_among(std::span<const std::string_view> names, std::string_view word) {
    const auto found = std::ranges::find_if(
        names, [&](std::string_view name) { return same_name(name.substr(0, word.size()), word); });
    return word.size() < 3 || found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
  }

  std::size_t digits_at(std::size_t start) const {
    return start >= rest_.size()
               ? 0
               : std::min(rest_.find_first_not_of("0123456789", start), rest_.size()) - start;
  }

  int take_digits(std::size_t count) {
    int value = 0;
    for (const char digit : rest_.substr(0, count)) value = 10 * value + (digit - '0');
    rest_.remove_prefix(count);
    return value;
  }

  // Two digits, with or without that mark before them.
  std::optional<int> take_sixtieths(char mark = ':') {
    const std::size_t start = rest_.starts_with(mark) ? 1 : 0;
    if (digits_at(start) < 2) return std::nullopt;
    rest_.remove_prefix(start);
    return take_digits(2);
  }

  void add_part(std::size_t digits) {
    widths_.at(count_) = digits;
    parts_.at(count_++) = take_digits(digits);
  }

  bool take_number() {
    const std::size_t digits = digits_at(0);
    const bool is_whole = count_ + (month_ > 0 ? 1 : 0) >= 3;
    if (!nanos_ && (is_whole || (digits <= 2 && rest_.substr(digits).starts_with(':')))) return take_clock();
    // Bare digits are a date only if the format says so, or a clock follows.
    const bool is_compact = format_ == TimeFormat::yyyymmdd || format_ == TimeFormat::yymmddhh ||
                            (digits == 8 && digits_at(9) >= 2 && (rest_[8] | 0x20) == 't') ||
                            (digits == 8 && rest_.find(':') != std::string_view::npos);
    if (count_ == 0 && digits >= 8 && is_compact) {
      add_part(format_ == TimeFormat::yymmddhh ? 2 : 4);
      add_part(2);
      add_part(2);
      mark_ = '-';
      return widths_[0] == 2 || (parts_[0] >= 1900 && parts_[0] <= 2100);
    }
    if (is_whole || digits == 3 || digits > 4) return false;
    add_part(digits);
    return true;
  }

  // ISO 8601 lets minutes have a fraction too. Oracle and Finland write points for colons, and SQL Server a
  // colon for the point.
  bool take_clock() {
    const Index hour = take_digits(std::min<std::size_t>(2, digits_at(0)));
    Index unit = kSecondsPerHour * kNanos;
    nanos_ = hour * unit;
    for (const char mark = rest_.starts_with('.') ? '.' : ':'; unit > kNanos;) {
      const std::optional<int> part = take_sixtieths(mark);
      if (!part) break;
      if (*part > 60) return false;
      *nanos_ += *part * (unit /= 60);
    }
    if (digits_at(1) > 0 && (rest_[0] == '.' || rest_[0] == ',' || (rest_[0] == ':' && unit == kNanos))) {
      for (rest_.remove_prefix(1); digits_at(0) > 0;) *nanos_ += take_digits(1) * (unit /= 10);
    }
    return hour <= 24 && digits_at(0) == 0;
  }

  bool take_word() {
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    rest_.remove_prefix(word.size());
    if (const int month = place_among(kMonthNames, word); month > 0) return std::exchange(month_, month) == 0;
    if (place_among(kWeekdayNames, word) > 0 ||
        is_one_of(word, {"t", "at", "st", "nd", "rd", "th", "of", "m"}))
      return true;
    if (same_name(word, "w") && count_ == 1) return counts_weeks_ = true;
    if (!nanos_) return false;
    if (constexpr Index kHalfDay = 12 * kSecondsPerHour * kNanos; is_one_of(word, {"am", "pm", "a", "p"})) {
      nanos_ = *nanos_ % kHalfDay + ((word[0] | 0x20) == 'p' ? kHalfDay : 0);
      return true;
    }
    const auto zone =
        std::ranges::find_if(kZones, [&](const auto& each) { return same_name(each.first, word); });
    if (zone != kZones.end() && !has_offset_) zone_ = zone->second * kSecondsPerHour;
    has_zone_name_ = zone != kZones.end();
    return has_zone_name_ || has_offset_;
  }

  bool take_mark() {
    for (const std::string_view wide : kWideMarks) {
      if (!rest_.starts_with(wide)) continue;
      rest_.remove_prefix(wide.size());
      if (wide == kWideMarks[0]) mark_ = '-';
      return true;
    }
    const char mark = rest_[0];
    rest_.remove_prefix(1);
    if (nanos_ && (mark == '+' || mark == '-') && digits_at(0) > 0) {
      const Index hours = take_digits(std::min<std::size_t>(2, digits_at(0)));
      zone_ = (mark == '-' ? -60 : 60) * (60 * hours + take_sixtieths().value_or(0));
      return hours < 24 && !std::exchange(has_offset_, true);
    }
    // Java and JavaScript add the zone's name.
    if ((has_offset_ || has_zone_name_) && (mark == '[' || mark == '(')) {
      rest_ = {};
      return true;
    }
    if (count_ == 1 && mark_ == 0) mark_ = mark;
    return std::string_view(" ,./-:_").find(mark) != std::string_view::npos || (mark == '[' && count_ == 0) ||
           (mark == ']' && nanos_);
  }

  // Year, month and day, or zeros if their order is in doubt.
  std::array<int, 3> ordered_parts() const {
    const auto [first, second, third] = parts_;
    const bool year_leads =
        widths_[0] == 4 ||
        (widths_.at(count_ - 1) != 4 && (format_ == TimeFormat::ymd || format_ == TimeFormat::yymmddhh));
    if (month_ > 0 && count_ == 2)
      return year_leads ? std::array{first, month_, second} : std::array{second, month_, first};
    if (month_ > 0 || std::string_view("-/.").find(mark_) == std::string_view::npos) return {};
    if (count_ == 2 && widths_[0] == 4 && widths_[1] == 2 && mark_ == '-' && first >= 1900 && first <= 2100)
      return {first, second, 1};
    // 1.2.10 is more likely a version.
    const bool is_short = widths_[0] != 4 && widths_[2] != 4;
    if (count_ != 3 ||
        (is_short && (widths_[2] != 2 || (mark_ != '/' && !nanos_ && widths_[0] + widths_[1] < 4))))
      return {};
    if (year_leads) return parts_;
    const bool is_plain = !is_short && format_ != TimeFormat::dmy && format_ != TimeFormat::mdy;
    if (format_ == TimeFormat::dmy || (is_plain && (mark_ == '.' || first > 12)))
      return {third, second, first};
    if (format_ == TimeFormat::mdy || (is_plain && second > 12)) return {third, first, second};
    return {};
  }

  std::optional<Index> days_since_1970() const {
    namespace chrono = std::chrono;
    if (count_ < 2) return std::nullopt;
    if (counts_weeks_) {
      const auto [year, week, weekday] = parts_;
      if (widths_[0] != 4 || week < 1 || week > 53 || weekday < 1 || weekday > 7) return std::nullopt;
      // The first week is that of 4 January.
      const chrono::sys_days fourth = chrono::year(year) / 1 / 4;
      return (fourth - (chrono::weekday(fourth) - chrono::Monday)).time_since_epoch().count() +
             7 * (week - 1) + weekday - 1;
    }
    auto [year, month, day] = ordered_parts();
    if (std::ranges::count(widths_, 4) == 0) year += year <= kLastShortYear ? 2000 : 1900;
    const chrono::year_month_day date = chrono::year(year) / month / day;
    if (month > 12 || day > 31 || !date.ok()) return std::nullopt;
    return chrono::sys_days(date).time_since_epoch().count();
  }

  std::string_view rest_;
  TimeFormat format_;
  std::array<int, 3> parts_{};
  std::array<std::size_t, 3> widths_{};
  int count_ = 0;
  char mark_ = 0;  // after the first part
  int month_ = 0;  // if it was named
  bool counts_weeks_ = false, has_offset_ = false, has_zone_name_ = false;
  std::optional<Index> nanos_;  // of the day
  Index zone_ = 0;              // in seconds ahead of UTC
};

}  // namespace

std::optional<Moment> written_date(std::string_view text, TimeFormat format) {
  return DateParser(text, format).parse();
}

}  // namespace shardgrad::detail
