// Times. One gives ids for its place in the day, the week, the month and the year, and a number for its
// distance. Both are kept within what training has met, so that tomorrow is no stranger than today.

#include "shardgrad/io/schema/kinds/time.h"

#include <chrono>
#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/feature_key.h"
#include "shardgrad/io/schema/kinds/number.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

// A period has at most 31 ids, and the last place is for a missing time.
constexpr Index kKeysPerPeriod = 33;

Index wrapped(Index value, Index count) { return (value % count + count) % count; }

// The number of the hour or day since 1970. Until training has met all `count` of a cycle, the latest that it
// has met stands in for the others.
Index known_unit(double time, Index seconds, Index count, const std::optional<Bounds>& trained) {
  const auto unit = [&](double moment) {
    return std::llround(std::floor(moment / static_cast<double>(seconds)));
  };
  if (!trained) return unit(time);
  const Index first = unit(trained->least), last = unit(trained->most);
  return wrapped(unit(time) - first, count) > last - first ? last : unit(time);
}

// Monday is 0, as in pandas.
Index place_in(Period period, double time, const std::optional<Bounds>& trained) {
  if (period == Period::hour) return wrapped(known_unit(time, kSecondsPerHour, 24, trained), 24);
  if (period == Period::weekday) return wrapped(known_unit(time, kSecondsPerDay, 7, trained) + 3, 7);
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(known_unit(time, kSecondsPerDay, 1, std::nullopt)))};
  return period == Period::day ? unsigned{date.day()} : unsigned{date.month()};
}

class TimeKind final : public ColumnKind {
 public:
  void inherit(const DataSchema& earlier, const Column& before, Column& column) const override {
    TimeSpec& spec = column.time.value();
    const TimeSpec& was = before.time.value();
    spec.periods = was.periods;
    spec.trained = was.trained;
    if (!spec.hours || !was.hours || spec.origin.has_value() != was.origin.has_value()) return;
    spec.origin = was.origin;
    spec.hours = was.hours;
    number_kind().inherit(earlier, before, column);
  }

  Inputs::Slots add_inputs(const Column& column, const DataSchema& schema, Inputs& inputs) const override {
    const TimeSpec& spec = column.time.value();
    Inputs::Slots slots = spec.hours ? number_kind().add_inputs(column, schema, inputs) : Inputs::Slots();
    slots.calendar = static_cast<int>(inputs.fields.size());
    slots.calendar_count = static_cast<int>(spec.periods.size());
    for (const Period period : spec.periods)
      inputs.fields.push_back(fmt::format("{}#{}", lower(column.name), name_of(period)));
    return slots;
  }

  std::vector<std::string> details(const Column& column) const override {
    const TimeSpec& spec = column.time.value();
    std::vector<std::string> all, gives;
    if (spec.is_of_row) all.emplace_back("the row's time");
    if (spec.format != TimeFormat::plain)
      all.push_back(fmt::format("read as {}", kTimeFormatNames.at(static_cast<std::size_t>(spec.format))));
    for (const Period period : spec.periods) gives.emplace_back(name_of(period));
    if (spec.hours) gives.emplace_back(spec.origin ? "a number" : "its distance");
    if (!gives.empty()) all.push_back(joined(gives, ", "));
    return all;
  }

  // Only whether it is filled, since its values are meant to move on.
  std::optional<Index> profiled_ids(const Column& /*column*/) const override { return 0; }

  void profile(const Column& column, const Cell& cell, ColumnSample& sample) const override {
    if (NumberText buffer; time_in(cell, column.time.value())) sample.add_filled(spelled(cell, buffer));
  }

  void prepare(const Inputs& inputs, ColumnPlan& plan) const override {
    number_kind().prepare(inputs, plan);
    for (int p = 0; p < plan.slots.calendar_count; ++p) {
      for (Index place = 0; place < kKeysPerPeriod; ++place)
        plan.calendar_keys.push_back(feature_key(inputs.fields[plan.slots.calendar + p],
                                                 place + 1 < kKeysPerPeriod ? std::to_string(place) : ""));
    }
  }

  Verdict encode(const ColumnPlan& plan, const Cell& cell, RowFeatures& row) const override {
    const TimeSpec& spec = plan.column->time.value();
    const std::optional<double> time = time_in(cell, spec);
    if (NumberText buffer; !time) {
      const std::string_view text = spelled(cell, buffer);
      if (!is_no_time(text) && !moment_in(cell, spec.format))
        return row.reject(plan, text, why_no_time(cell, spec.format));
    }
    for (int p = 0; p < plan.slots.calendar_count; ++p) {
      const Index place = time ? place_in(spec.periods[p], *time, spec.trained) : kKeysPerPeriod - 1;
      row.keys[plan.slots.calendar + p] = plan.calendar_keys[p * kKeysPerPeriod + place];
    }
    if (spec.is_of_row) row.time = time;
    if (spec.hours) row.other_times.emplace_back(&plan, time);
    return Verdict::ok;
  }
};

}  // namespace

const ColumnKind& time_kind() {
  static const TimeKind kind;
  return kind;
}

std::optional<double> time_in(const Cell& cell, const TimeSpec& spec) {
  const std::optional<Moment> moment = moment_in(cell, spec.format);
  const bool is_date = spec.format != TimeFormat::clock && spec.format != TimeFormat::count;
  return moment && !(is_date && is_placeholder(*moment)) ? std::optional(moment->seconds()) : std::nullopt;
}

std::optional<float> hours_to(std::optional<double> time, const TimeSpec& spec,
                              std::optional<double> row_time) {
  const std::optional<double> from = spec.origin ? spec.origin : row_time;
  if (!time || !from) return std::nullopt;
  return static_cast<float>((*time - *from) / kSecondsPerHour);
}

void encode_distances(RowFeatures& row) {
  for (const auto& [plan, time] : row.other_times) {
    const TimeSpec& spec = plan->column->time.value();
    const std::optional<float> hours = hours_to(time, spec, row.time);
    const auto value = static_cast<float>(
        hours ? std::clamp<double>(*hours, spec.hours.value().least, spec.hours.value().most) : 0);
    put_number(*plan, signed_log(value), bucket_of(value, plan->boundaries), /*is_missing=*/!hours, row);
  }
}

}  // namespace shardgrad::detail
