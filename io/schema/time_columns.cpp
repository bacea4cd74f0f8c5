#include "shardgrad/io/schema/time_columns.h"

#include <set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/kinds/number.h"
#include "shardgrad/io/schema/kinds/time.h"
#include "shardgrad/io/schema/time_format.h"

namespace shardgrad::detail {
namespace {

// A period that comes only once or twice would stand for the very days that it has met.
constexpr double kLeastDaysForMonths = 3 * 365;

// `own` is the column of the row's time, or -1.
std::optional<float> hours_in(const SampledTimes& sampled, std::size_t row, int column, const TimeSpec& spec,
                              int own) {
  return hours_to(sampled.by_column.at(column)[row], spec,
                  own < 0 ? std::nullopt : sampled.by_column.at(own)[row]);
}

// Whether it rises or falls through each file, give or take late arrivals. Files may come in any order.
bool follows_the_rows(const SampledTimes& sampled, int column) {
  const std::vector<Row>& rows = sampled.rows;
  const std::vector<std::optional<double>>& times = sampled.by_column.at(column);
  const std::size_t lag = 1 + times.size() / 512;
  Index rises = 0, falls = 0, across_files = 0;
  for (std::size_t i = lag; i < times.size(); ++i) {
    if (!times[i] || !times[i - lag] || times[i] == times[i - lag]) continue;
    ++(rows[i].part != rows[i - lag].part ? across_files : times[i] > times[i - lag] ? rises : falls);
  }
  return rises + falls + across_files > 0 && 10 * std::min(rises, falls) <= std::max(rises, falls);
}

// Whether the name says no more than "when this happened".
bool names_the_event(const std::string& name) {
  const std::vector<std::string> words = words_in_name(name);
  return !words.empty() && std::ranges::all_of(words, [](std::string_view word) {
    for (const std::string_view end : {"stamp", "time", "date"})
      word.remove_suffix(word.ends_with(end) ? end.size() : 0);
    return is_one_of(word,
                     {"",      "ts", "dt",  "ds", "day", "hour", "at",     "unix",   "epoch", "utc",
                      "local", "s",  "sec", "ms", "us",  "ns",   "millis", "micros", "nanos", "float"}) ||
           is_one_of(word, {"event", "log", "logged", "created", "server", "served", "sent", "request",
                            "impression", "view", "visit", "click", "order", "invoice", "transaction",
                            "review", "rating"});
  });
}

// A plain number, such as seconds since a log began, may be a time if its name says nothing else. Up to 2400
// it may be a time of day, and up to 7 a weekday.
bool counts_time(const std::string& name, double largest) {
  return (is_one_of(name, {"timestamp", "ts", "date", "day"}) && largest > 7) ||
         (same_name(name, "time") && largest > 2400);
}

// The best by its name, then by the rows' order, and then by how fine it is. What was "created" may be the
// user or the item. -1 if none shows plainly.
int infer_row_time(const SampledTimes& sampled, const DataSchema& schema) {
  std::tuple<bool, bool, bool, std::size_t> best{false, false, false, SIZE_MAX};
  int chosen = -1;
  for (const auto& [c, times] : sampled.by_column) {
    const Column& column = schema.columns[c];
    const TimeFormat format = column.time.value().format;
    const std::vector<double> filled = sampled.sorted(c);
    if (!column.joined_by.empty()) continue;
    if (filled.empty() || 10 * filled.size() < 9 * times.size() || format == TimeFormat::clock) continue;
    const bool is_in_order = follows_the_rows(sampled, c) &&
                             !has_word(column.name, {"dob", "birth", "birthday", "birthdate", "born"});
    const bool is_named = names_the_event(column.name) && format != TimeFormat::count;
    if (format == TimeFormat::count && !(is_in_order && counts_time(column.name, filled.back()))) continue;
    const std::tuple merit{is_named && !has_word(column.name, {"created"}), is_in_order, is_named,
                           format == TimeFormat::count ? 0 : std::set(filled.begin(), filled.end()).size()};
    if (merit <= best) continue;
    best = merit;
    chosen = c;
  }
  return chosen;
}

std::vector<Period> periods_of(const std::vector<double>& sorted, TimeFormat format) {
  if (format == TimeFormat::count || sorted.empty()) return {};
  if (format == TimeFormat::clock) return {Period::hour};
  std::vector<Period> periods;
  if (std::ranges::any_of(sorted, [](double time) { return std::fmod(time, kSecondsPerDay) != 0; }))
    periods.push_back(Period::hour);
  periods.push_back(Period::weekday);
  const std::size_t strays = sorted.size() / kCellsPerSlip;
  const double days = (sorted[sorted.size() - 1 - strays] - sorted[strays]) / kSecondsPerDay * kCellsPerSlip /
                      (kCellsPerSlip - 2);
  if (days >= kLeastDaysForMonths) periods.insert(periods.end(), {Period::day, Period::month});
  return periods;
}

void fit_time(const SampledTimes& sampled, int c, Index rows, DataSchema& schema) {
  Column& column = schema.columns[c];
  TimeSpec& spec = column.time.value();
  const std::vector<double> sorted = sampled.sorted(c);
  spec.periods = periods_of(sorted, spec.format);
  if (spec.is_of_row || sorted.empty()) return;
  const int own = schema.row_time();
  if (spec.format == TimeFormat::clock) {
    spec.origin = 0;
  } else if (own < 0 || schema.columns[own].time.value().format == TimeFormat::count) {
    spec.origin = sorted[sorted.size() - 1 - sorted.size() / 100];
  }
  std::vector<float> hours;
  for (std::size_t row = 0; row < sampled.rows.size(); ++row) {
    if (const std::optional<float> distance = hours_in(sampled, row, c, spec, own))
      hours.push_back(*distance);
  }
  if (hours.empty()) return;
  spec.hours = Bounds{std::ranges::min(hours), std::ranges::max(hours)};
  if (schema.encoding != NumericEncoding::log) fit_numbers(hours, rows, column);
}

// Gives a `TimeSpec` to each column that holds times, or numbers that may count time.
void read_formats(const RowSample& sample, const ColumnOptions& options, std::span<const RoleOrigin> origins,
                  DataSchema& schema) {
  std::vector<std::optional<TimeSurvey>> surveys(schema.columns.size());
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    const Column& column = schema.columns[c];
    const bool is_named = column.role == Role::time;
    const bool is_open = origins[c] == RoleOrigin::none
                             ? schema.format == FileFormat::csv && !is_unnamed(column.name)
                             : origins[c] == RoleOrigin::type && column.role == Role::categorical;
    if (!is_named && !is_open) continue;
    std::optional<TimeFormat> given = column.time ? std::optional(column.time->format) : std::nullopt;
    for (const auto& [name, format] : options.time_formats) {
      if (name.empty() ? !given : same_name(name, column.name)) given = format;
    }
    surveys[c].emplace(column.name, given, is_named);
  }
  if (std::ranges::none_of(surveys, &std::optional<TimeSurvey>::has_value)) return;
  for_each_sampled(sample, schema, Labels::optional, [&](int c, const Cell& cell) {
    if (std::optional<TimeSurvey>& survey = surveys[c]) survey->add(cell);
  });
  for (std::size_t c = 0; c < surveys.size(); ++c) {
    Column& column = schema.columns[c];
    const std::optional<TimeSurvey>& survey = surveys[c];
    if (!survey) continue;
    const std::optional<TimeFormat> format = survey->format();
    const auto is_unmet = [&](const auto& given) {
      return same_name(given.first, column.name) && given.second != format;
    };
    if ((!format && origins[c] == RoleOrigin::flag) || std::ranges::any_of(options.time_formats, is_unmet))
      refuse(
          "column {} is named as a time, but cells such as {} cannot be read as one; check `time` and "
          "`time_format`",
          quote(column.name), quote(survey->example()));
    if (format) column.time = {.format = *format};
  }
}

}  // namespace

SampledTimes::SampledTimes(const RowSample& sample, const DataSchema& schema) {
  for (int c = 0; c < std::ssize(schema.columns); ++c) {
    if (schema.columns[c].time) by_column[c];
  }
  if (by_column.empty()) return;
  const ColumnReader reader(sample.source(), schema, Labels::optional);
  sample.for_each_run([&](std::span<const Row> run) {
    for (const Row& row : run) {
      rows.push_back(row);
      for (auto& [c, times] : by_column) times.emplace_back();
      reader.read({&row, 1}, [&](int c, const Cell& cell) {
        if (schema.columns[c].time) by_column[c].back() = time_in(cell, schema.columns[c].time.value());
      });
    }
  });
}

std::vector<double> SampledTimes::sorted(int column) const {
  std::vector<double> filled;
  for (const std::optional<double>& time : by_column.at(column)) {
    if (time) filled.push_back(*time);
  }
  std::ranges::sort(filled);
  return filled;
}

std::vector<double> row_times(const RowSample& sample, const DataSchema& schema) {
  const int own = schema.row_time();
  return own < 0 ? std::vector<double>() : SampledTimes(sample, schema).sorted(own);
}

void require_dates(const DataSchema& schema, std::string_view user) {
  if (const int own = schema.row_time();
      own < 0 || schema.columns[own].time.value().format == TimeFormat::count)
    refuse(
        "{} needs rows with dates or Unix times; name their column with `time`, and the unit of other "
        "numbers with `time_format`",
        user);
}

std::span<const double> without_strays(std::span<const double> sorted) {
  const std::size_t hundredth = sorted.size() / 100;
  std::size_t end = sorted.size() - hundredth;
  while (end < sorted.size() &&
         sorted[end] - sorted[end - 1] <=
             std::max<double>(kSecondsPerDay, (sorted[end - 1] - sorted[hundredth]) / 4))
    ++end;
  return sorted.first(end);
}

void warn_of_odd_times(const RowSample& sample, const DataSchema& schema) {
  const int c = schema.row_time();
  if (c < 0) return;
  const TimeSpec& spec = schema.columns[c].time.value();
  const std::vector<double> times = row_times(sample, schema);
  if (times.empty() || !spec.trained || spec.periods.empty()) return;
  const auto [least, most] = *spec.trained;
  const double middle = times[times.size() / 2], reach = std::max(366.0 * kSecondsPerDay, most - least);
  const std::string name = quote(schema.columns[c].name);
  if (middle < least - reach || middle > most + reach)
    warn(fmt::format("column {} has times such as {}, against {} to {} in training; check their unit", name,
                     time_in_words(middle), time_in_words(least), time_in_words(most)));
  if (times.size() >= 100 && spec.periods.front() == Period::hour &&
      periods_of(times, spec.format).front() != Period::hour)
    warn(fmt::format("column {} has dates alone, but had times of day in training", name));
}

void find_times(const RowSample& sample, const ColumnOptions& options, std::span<RoleOrigin> origins,
                DataSchema& schema) {
  read_formats(sample, options, origins, schema);
  const SampledTimes sampled(sample, schema);
  int own = options.time ? schema.find(*options.time) : infer_row_time(sampled, schema);
  if (const DataSchema* earlier = options.earlier; earlier != nullptr && !options.time)
    own = earlier->row_time() < 0 ? -1 : schema.find(earlier->columns[earlier->row_time()].name);
  for (const auto& [c, times] : sampled.by_column) {
    Column& column = schema.columns[c];
    TimeSpec& spec = column.time.value();
    spec.is_of_row = c == own;
    if (spec.is_of_row && spec.format == TimeFormat::clock)
      refuse("`time`: column {} holds times of day without dates; name a column that has both",
             quote(column.name));
    if (spec.format != TimeFormat::count || spec.is_of_row || column.role == Role::time) {
      column.role = Role::time;
      if (origins[c] == RoleOrigin::none) origins[c] = RoleOrigin::type;
    } else {
      column.time.reset();
    }
  }
  for (const auto& [c, times] : sampled.by_column) {
    if (schema.columns[c].time) fit_time(sampled, c, sample.source().size(), schema);
  }
}

void follow_times(const RowSample& sample, const std::function<bool(Index)>& is_trained, DataSchema& schema) {
  const SampledTimes sampled(sample, schema);
  const int own = schema.row_time();
  const auto widen = [](std::optional<Bounds>& bounds, double value) {
    bounds = {std::min(bounds ? bounds->least : value, value),
              std::max(bounds ? bounds->most : value, value)};
  };
  for (const auto& [c, times] : sampled.by_column) {
    TimeSpec& spec = schema.columns[c].time.value();
    for (std::size_t row = 0; row < times.size(); ++row) {
      const std::optional<double> time = times[row];
      if (!time || !is_trained(sampled.rows[row].number)) continue;
      widen(spec.trained, *time);
      if (const std::optional<float> hours = hours_in(sampled, row, c, spec, own); hours && spec.hours)
        widen(spec.hours, *hours);
    }
  }
}

}  // namespace shardgrad::detail
