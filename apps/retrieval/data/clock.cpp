#include "shardgrad/apps/retrieval/data/clock.h"

#include "shardgrad/apps/retrieval/data/log.h"

namespace shardgrad::retrieval {
namespace {

constexpr double kLongGap = 20;  // times the log's span

using Picks = bool (*)(const Event&);

// Sorted by time, and the same on every rank.
std::vector<Event> sample_events(const std::vector<User>& users, Picks picks, const Communicator& world) {
  constexpr Index kSampled = 1 << 16;
  Index count = 0;
  for (const User& user : users) count += std::ranges::count_if(user.events, picks);
  count = world.sum(count);
  std::vector<Event> sample;
  for (const User& user : users) {
    for (std::uint64_t draw = user.key; const Event& event : user.events) {
      if (picks(event) && static_cast<Index>(scale_to(scramble(draw++), count)) < kSampled)
        sample.push_back(event);
    }
  }
  sample = concatenated(std::move(sample), world);
  std::ranges::stable_sort(sample, {}, &Event::time);
  return sample;
}

// The greatest `value` of any event.
template <class Value>
double greatest(const std::vector<User>& users, const Value& value, const Communicator& world) {
  double most = -HUGE_VAL;
  for (const User& user : users) {
    for (const Event& event : user.events) most = std::max(most, value(event));
  }
  return std::ranges::max(concatenated(std::vector{most}, world));
}

// Later times are mistakes, which would make all other rows stale: up to a hundredth of the rows after a gap
// that is long beside the latest twentieth, or a tenth after one that is long beside the whole log.
double last_sound_time(const std::vector<Event>& sorted) {
  const std::size_t size = sorted.size();
  for (std::size_t i = size - 1 - size / 10;; ++i) {
    const double time = sorted[i].time;
    const auto recent = std::ranges::lower_bound(sorted, sorted[i - i / 20].time, {}, &Event::time);
    const bool is_near_end = 100 * (size - 1 - i) <= size && recent != sorted.begin();
    const double gap =
        is_near_end ? 2 * (time - std::prev(recent)->time) : kLongGap * (time - sorted.front().time);
    if (i + 1 == size || (gap > 0 && sorted[i + 1].time > time + gap)) return gap > 0 ? time + gap : HUGE_VAL;
  }
}

// A sixteenth of the median age at which items are now taken, but no more than a tenth of the rows, and
// enough of them to validate on.
double turnover_window(const std::vector<User>& users, const Catalogue& items, const Clock& clock) {
  constexpr double kAgeUnits = 0x1p50, kLeastRows = 2000;
  const auto units_before_now = [&](double time) {
    return std::llround((clock.now - time) / clock.span * kAgeUnits);
  };
  Words debuts(items.size());
  Index rows = 0;
  for (const User& user : users) {
    rows += std::ssize(user.events);
    for (const Event& event : user.events) {
      Index& debut = debuts[items.number_of(event.item)];
      debut = std::min<Index>(debut, -units_before_now(event.time));
    }
  }
  items.world().min(debuts);
  rows = items.world().sum(rows);

  const std::vector<Event> sample = sample_events(users, [](const Event&) { return true; }, items.world());
  const auto newest = [&](double share) {
    return std::span(sample).last(static_cast<std::size_t>(share * static_cast<double>(sample.size() - 1)) +
                                  1);
  };
  std::vector<double> ages;
  for (const Event& event : newest(0.1))
    ages.push_back(static_cast<double>(-debuts[items.number_of(event.item)] - units_before_now(event.time)));
  std::ranges::sort(ages);
  const double window =
      std::clamp(ages[ages.size() / 2] / kAgeUnits * clock.span / 16,
                 clock.now - newest(std::min(0.1, kLeastRows / static_cast<double>(rows))).front().time,
                 clock.now - newest(0.1).front().time);
  if (window > 0) return window;
  // Many rows have the latest time, as with dates.
  const auto latest = std::ranges::lower_bound(sample, clock.now, {}, &Event::time);
  return latest == sample.begin() ? clock.span : clock.now - std::prev(latest)->time;
}

}  // namespace

bool numbers_rows(const std::vector<User>& users, const Communicator& world) {
  Index pairs = 0, steps_of_one = 0;
  for (const User& user : users) {
    for (std::size_t i = 1; i < user.events.size(); ++i) {
      const Event &before = user.events[i - 1], &event = user.events[i];
      pairs += event.time == before.time && event.item == before.item ? 0 : 1;
      steps_of_one += event.time == before.time + 1 ? 1 : 0;
    }
  }
  return 10 * world.sum(steps_of_one) > 9 * world.sum(pairs);
}

std::vector<double> new_times(const std::vector<User>& users, const Communicator& world) {
  std::vector<double> times;
  for (const Event& event : sample_events(users, [](const Event& each) { return each.is_new(); }, world))
    times.push_back(event.time);
  return times;
}

double latest_known_time(const std::vector<User>& users, const Communicator& world) {
  return greatest(users, [](const Event& event) { return event.is_new() ? -HUGE_VAL : event.time; }, world);
}

Clock set_clock(std::vector<User>& users, const Catalogue& items, bool is_shared, bool has_dates) {
  const Communicator& world = items.world();
  const double before = latest_known_time(users, world);
  double lift = 0, earliest = 0, latest = std::max(0.0, before + 1);
  if (const std::vector<double> times = new_times(users, world); is_shared && !times.empty()) {
    const auto is_in_log = [](const Event& event) { return event.found != Found::in_model; };
    const std::vector<Event> sample = sample_events(users, is_in_log, world);
    const double limit = last_sound_time(sample);
    latest = greatest(
        users,
        [&](const Event& event) { return is_in_log(event) && event.time <= limit ? event.time : -HUGE_VAL; },
        world);
    earliest = sample.front().time;
    // Numbers may start again in each day's file, from where they first did.
    const double start =
        -greatest(users, [](const Event& event) { return event.is_new() ? -HUGE_VAL : -event.time; }, world);
    const double middle = times[times.size() / 2];
    if (!has_dates && middle < before && times.front() - start <= (middle - times.front()) / 10)
      lift = before + 1 - times.front();
  }
  Index strays = 0;
  for (User& user : users) {
    for (Event& event : user.events) {
      strays += is_shared && event.is_new() && event.time > latest ? 1 : 0;
      // A time that is quite wrong must not make its item trend.
      if (is_shared && event.is_new() && event.time - latest > kLongGap * (latest - earliest))
        event.time = earliest;
      if (event.is_new()) event.time = is_shared ? std::min(event.time, latest) + lift : latest;
    }
    if (!std::ranges::is_sorted(user.events, {}, &Event::time))
      std::ranges::stable_sort(user.events, {}, &Event::time);
  }

  Clock clock{is_shared, greatest(users, [](const Event& event) { return event.time; }, world)};
  clock.span = clock.now + greatest(users, [](const Event& event) { return -event.time; }, world);
  clock.strays = world.sum(strays);
  if (is_shared && clock.span > 0) clock.window = turnover_window(users, items, clock);
  return clock;
}

}  // namespace shardgrad::retrieval
