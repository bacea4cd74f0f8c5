#include "shardgrad/io/schema/time_format.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/column_survey.h"

namespace shardgrad::detail {
namespace {

bool names_a_duration(std::string_view name) {
  return has_word(name, {"duration", "length", "spent", "elapsed", "latency", "watch", "play", "dwell",
                         "load", "total", "per", "lifetime", "runtime", "uptime"});
}

bool names_a_time(std::string_view name) {
  const std::vector<std::string> words = words_in_name(name);
  const auto says_so = [](const std::string& word) {
    return is_one_of(word, {"ts", "dt", "ds", "at", "day", "hour", "month", "epoch", "unix", "utc", "created",
                            "updated", "dob"}) ||
           word.ends_with("time") || word.ends_with("stamp") || word.ends_with("datum") ||
           (word.ends_with("date") && word != "candidate");
  };
  return std::ranges::any_of(words, says_so) && !has_name(words, "id") && !names_a_duration(name);
}

constexpr double kSecondsPerYear = 365.25 * kSecondsPerDay;

// As 11.12.13, 2024.1.8, 2010-11 and 2683-11-14 are.
bool may_be_a_code(std::string_view text, Moment moment) {
  const double year = 1970 + moment.seconds() / kSecondsPerYear;
  return (!is_placeholder(moment) && (year < 1850 || year > 2200)) || (text.size() == 7 && text[4] == '-') ||
         (text.size() < 10 && std::ranges::count(text, '.') == 2 &&
          !all_digits(text.substr(text.size() - 4)));
}

}  // namespace

std::vector<std::string> words_in_name(std::string_view name) {
  std::string spaced;
  for (char before = ' '; const char c : name) {
    const auto is_small = [](char letter) { return letter >= 'a' && letter <= 'z'; };
    const bool is_capital = c >= 'A' && c <= 'Z';
    if (is_capital && is_small(before)) spaced += ' ';
    spaced += is_capital || is_small(c) ? c : ' ';
    before = c;
  }
  std::vector<std::string> words = split(lower(spaced), ' ');
  std::erase(words, "");
  return words;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words_in_name(name),
                             [&](const std::string& word) { return is_one_of(word, words); });
}

TimeSurvey::TimeSurvey(std::string name, std::optional<TimeFormat> given, bool is_named)
    : name_(std::move(name)),
      given_(given),
      is_named_(is_named),
      is_expected_(is_named || names_a_time(name_)) {
  using enum TimeFormat;
  for (const TimeFormat format : {plain, dmy, mdy, ymd, clock}) readings_.push_back({format});
  if (!is_expected_) return;
  for (const TimeFormat format : {yyyymmdd, yymmddhh, epoch, excel, count}) readings_.push_back({format});
  // Any number is so many seconds, so a unit is only for a column that is surely a time.
  if ((is_named || is_one_of(name_, {"time", "timestamp", "ts"})) && given >= s && given <= ns)
    readings_.push_back({*given});
}

void TimeSurvey::add(const Cell& cell) {
  // Most columns are no times, and show that at once.
  if (unread_ + words_ > 5 * kCellsPerSlip && unread_ == with_digits_ && unread_ > 0) return;
  NumberText buffer;
  const std::string_view text = spelled(cell, buffer);
  words_ += !is_missing(text) && std::ranges::none_of(text, is_digit) ? 1 : 0;
  if (example_.empty() || (with_digits_ == 0 && !is_no_time(text))) example_ = text;
  if (is_no_time(text)) return;
  ++with_digits_;
  const std::optional<double> number = parse_number(text, cell.decimal_comma);
  std::vector<Reading*> fitting;
  for (Reading& reading : readings_) {
    // Once it is known to hold times, any column reads Unix times, but that must not make it one.
    const bool is_numeric = reading.format >= TimeFormat::epoch && reading.format != TimeFormat::clock;
    const std::optional<Moment> moment =
        number && !is_numeric ? std::nullopt : moment_in(cell, reading.format);
    if (!moment) continue;
    unlikely_ += fitting.empty() && may_be_a_code(text, *moment) ? 1 : 0;
    fitting.push_back(&reading);
    ++reading.cells;
    if (is_placeholder(*moment)) continue;
    reading.least = std::min(reading.least, moment->seconds());
    reading.most = std::max(reading.most, moment->seconds());
  }
  unread_ += fitting.empty() ? 1 : 0;
  const auto fits = [&](std::size_t r) { return std::ranges::count(fitting, &readings_[r]) > 0; };
  if (fits(1) != fits(2)) readings_[fits(1) ? 1 : 2].example = text;
  if (!fits(0) && (fits(1) || fits(2) || fits(3))) doubtful_ = text;
  if (const Index unit = ticks_per_second_of(number.value_or(0)); unit > 0) units_[unit] = text;
}

bool TimeSurvey::reads_most(Index cells) const {
  return cells > 0 && (with_digits_ - cells) * kCellsPerSlip <= with_digits_;
}

void TimeSurvey::refuse_doubt(const std::string& cause, std::string_view formats) const {
  refuse(
      "column {} holds times, but {}; write them as in 2024-03-09 14:05:00, or pass `time_format` {}. If "
      "they are ids, pass `categorical {}`",
      quote(name_), cause, formats, printable(name_));
}

std::optional<TimeFormat> TimeSurvey::order_of_day_and_month() const {
  const Reading &plain = readings_[0], &day_first = readings_[1], &month_first = readings_[2];
  if (!day_first.example.empty() && !month_first.example.empty() && reads_most(with_digits_ - unread_))
    refuse_doubt(fmt::format("{} has the day first and {} the month", quote(day_first.example),
                             quote(month_first.example)),
                 "dmy or mdy, and the others are bad rows");
  std::vector<Reading> best(readings_.begin() + 1, readings_.begin() + 4);
  const Index most = std::ranges::max(best, {}, &Reading::cells).cells;
  if (!reads_most(most)) return std::nullopt;
  std::erase_if(best, [&](const Reading& each) { return each.cells < most; });
  // The year comes first only where nothing else fits, and days that are taken for years spread over decades.
  const auto span = [](const Reading& each) { return each.most - each.least; };
  if (best.size() > 1 && best.back().format == TimeFormat::ymd &&
      (plain.cells >= most || span(best.back()) > span(best.front()) + 5 * kSecondsPerYear))
    best.pop_back();
  if (best.size() == 1) return best.front().format;
  if (plain.cells >= most) return TimeFormat::plain;
  refuse_doubt(fmt::format("the order of day, month and year in {} is in doubt", quote(doubtful_)),
               "dmy, mdy or ymd");
}

std::optional<TimeFormat> TimeSurvey::format() const {
  const auto reading = [&](TimeFormat format) {
    return std::ranges::find(readings_, format, &Reading::format);
  };
  const auto fits = [&](TimeFormat format) {
    return reading(format) != readings_.end() && reads_most(reading(format)->cells);
  };
  if (with_digits_ == 0 || words_ > kCellsPerSlip * with_digits_) return std::nullopt;
  if (given_ && fits(*given_) && (is_named_ || given_ < TimeFormat::excel)) return given_;
  if (!is_expected_ && 2 * unlikely_ > with_digits_) return std::nullopt;
  if (const std::optional<TimeFormat> order = order_of_day_and_month()) return order;
  // 16:10 may as well be a ratio, and 00:34:00 a duration.
  const bool is_daytime = reading(TimeFormat::clock)->most > 6 * kSecondsPerHour && !names_a_duration(name_);
  if (fits(TimeFormat::clock) && is_daytime && (is_expected_ || example_.size() > 5))
    return TimeFormat::clock;
  for (const TimeFormat format : {TimeFormat::yyyymmdd, TimeFormat::yymmddhh}) {
    if (fits(format) && (format == TimeFormat::yyyymmdd || lower(name_).find("hour") != std::string::npos))
      return format;
  }
  // Numbers that reach past 2050 are more likely a quantity.
  const bool is_unix =
      fits(TimeFormat::epoch) && (is_named_ || reading(TimeFormat::epoch)->most < 80 * kSecondsPerYear);
  if (is_unix && units_.size() > 1)
    refuse_doubt(fmt::format("in mixed units, such as {} and {}", quote(units_.begin()->second),
                             quote(units_.rbegin()->second)),
                 "unix to let each number's size tell its unit");
  if (is_unix) return TimeFormat::epoch;
  // Any number is so many days, so all must lie from 2000 to 2050.
  if (const auto days = reading(TimeFormat::excel);
      fits(TimeFormat::excel) && days->least > 30 * kSecondsPerYear && days->most < 80 * kSecondsPerYear)
    return TimeFormat::excel;
  return fits(TimeFormat::count) ? std::optional(TimeFormat::count) : std::nullopt;
}

}  // namespace shardgrad::detail
