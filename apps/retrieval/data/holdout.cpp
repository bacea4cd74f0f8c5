#include "shardgrad/apps/retrieval/data/holdout.h"

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/data/log.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kOneIn = 10;

bool is_chosen(Index user, Index what) { return owner_of(cross_key(user, what), kOneIn) == 0; }

using Choose = std::function<bool(const User&, std::size_t)>;

Split split_by(const std::vector<User>& users, const std::function<Choose(const User&)>& chooser) {
  Split split;
  for (const User& user : users) {
    User kept{.key = user.key, .features = user.features}, later{user.key};
    const Choose choose = chooser(user);
    for (std::size_t i = 0; i < user.events.size(); ++i)
      (user.events[i].is_new() && choose(user, i) ? later : kept).events.push_back(user.events[i]);
    kept.events.shrink_to_fit();
    if (!kept.events.empty()) split.kept.push_back(std::move(kept));
    if (!later.events.empty()) split.later.push_back(std::move(later));
  }
  return split;
}

// Nothing if no moment has new rows on both sides, or before and after it those of an earlier run.
std::optional<double> find_cut(const std::vector<User>& users, const Clock& clock, bool has_dates,
                               const std::optional<HoldoutSize>& size, const Communicator& world) {
  const std::vector<double> times = new_times(users, world);
  const double known = latest_known_time(users, world);
  if (times.empty() || known == clock.now || clock.span == 0) return std::nullopt;
  if (size && !size->span.empty()) {
    if (!has_dates)
      refuse("`holdout {}` needs dates, but the times are plain numbers; give a share such as 0.1",
             size->span);
    const double cut = clock.now - seconds_in(size->span).value();
    // A first run's span may be longer than a day's log.
    if (cut < times.front() && known > -HUGE_VAL)
      return find_cut(users, clock, has_dates, std::nullopt, world);
    if (cut < times.front())
      refuse("`holdout {}` leaves no row to train on: the log spans {}", size->span,
             short_time(clock.now - times.front()));
    return std::max(cut, known);
  }
  const double kept = 1 - (size ? size->share : 1.0 / kOneIn);
  double cut = times[static_cast<std::size_t>(kept * static_cast<double>(times.size() - 1))];
  if (!size) cut = std::max(cut, clock.now - clock.window);
  if (cut < clock.now) return std::max(cut, known);
  const auto latest = std::ranges::lower_bound(times, clock.now);
  return latest == times.begin() ? std::nullopt : std::optional(std::max(*std::prev(latest), known));
}

Choose last_item(const User& user) {
  const std::vector<Event>& events = user.events;
  const std::optional<Index> last = last_of(user);
  const auto is_last = [last](const User& each, std::size_t i) {
    return row_key(each.key, each.events[i]) == last;
  };
  // A user keeps a row of this log. Of those who have only earlier ones to keep, a few are enough.
  bool keeps_any = false, keeps_new = false;
  for (std::size_t i = 0; i < events.size(); ++i) {
    keeps_any = keeps_any || !is_last(user, i);
    keeps_new = keeps_new || (!is_last(user, i) && events[i].found != Found::in_model);
  }
  if (last && (keeps_new || (keeps_any && is_chosen(user.key, 0)))) return is_last;
  return [](const User& /*user*/, std::size_t /*i*/) { return false; };
}

Choose random_items(const User& user, bool keeps_seen) {
  // Unless seen items are ranked, all rows of one pair go the same way.
  const auto is_held_out = [keeps_seen](const User& each, std::size_t i) {
    return is_chosen(each.key, keeps_seen ? static_cast<Index>(i) : each.events[i].item);
  };
  for (std::size_t i = 0; i < user.events.size(); ++i) {
    if (!user.events[i].is_new() || !is_held_out(user, i)) return is_held_out;
  }
  return [](const User& /*user*/, std::size_t /*i*/) { return false; };
}

}  // namespace

std::optional<Index> last_of(const User& user) {
  std::optional<Index> last;
  for (const Event& event : user.events) {
    if (event.is_new() && event.stamp == user.events.back().stamp)
      last = std::max(last, {row_key(user.key, event)});
  }
  return last;
}

Split hold_out(const std::vector<User>& users, const Clock& clock, bool has_dates, const TrainConfig& config,
               const Communicator& world) {
  const TrainConfig::Validation& settings = config.validation;
  const bool must_cut = settings.holdout_by == HoldoutBy::time || (!settings.holdout_by && settings.holdout);
  const bool tries_cut = clock.is_shared && settings.holdout_by.value_or(HoldoutBy::time) == HoldoutBy::time;
  const std::optional<double> cut =
      tries_cut ? find_cut(users, clock, has_dates, settings.holdout, world) : std::nullopt;
  if (must_cut && !cut && !config.run.continue_from)
    refuse(
        "the log cannot be cut at a moment, since its times are all one, or only number each user's rows; "
        "pass `holdout_by last`");

  // Rows that came late say nothing about the future.
  if (tries_cut && !cut && config.run.continue_from) return {};

  Split split;
  if (cut) {
    const Choose is_later = [&](const User& user, std::size_t i) { return user.events[i].time > *cut; };
    split = split_by(users, [&](const User& /*user*/) { return is_later; });
    split.note = has_dates ? fmt::format("the rows of the last {}, after {}", short_time(clock.now - *cut),
                                         time_in_words(*cut))
                           : fmt::format("the rows after time {}", *cut);
  } else if (config.columns.time && settings.holdout_by != HoldoutBy::random) {
    split = split_by(users, last_item);
    split.note = "each user's last item";
  } else {
    split = split_by(users, [&](const User& user) {
      return random_items(user, keeps_seen(settings.keep_seen, settings.drop_seen).value());
    });
    split.note = "a tenth of each user's items";
  }
  split.cut = cut;
  return split;
}

void put_held_out_last(std::vector<User>& users) {
  for (User& user : users)
    std::ranges::stable_partition(user.events,
                                  [&](const Event& event) { return !is_chosen(user.key, event.item); });
}

}  // namespace shardgrad::retrieval
