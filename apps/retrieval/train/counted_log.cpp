#include "shardgrad/apps/retrieval/train/counted_log.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::retrieval {
namespace {

constexpr double kOftenRepeating = 0.15;
// Fewer held-out users cannot overturn what an earlier run has chosen.
constexpr Index kLeastUsers = 30;

// The lists of a model for which no validation has chosen.
Blend usual_blend(const TrainConfig& config, bool keeps_seen) {
  using enum ListSource;
  if (config.is(Architecture::automatic)) return alone(keeps_seen ? repeat : neighbours);
  if (config.has_towers()) return alone(towers);
  if (config.is(Architecture::popular)) return alone(popular);
  if (config.is(Architecture::trending)) return alone(trending);
  return alone(config.is(Architecture::repeat) ? repeat : neighbours);
}

}  // namespace

CountedLog::CountedLog(const Source& data, const LogReading& reading, const Start& start,
                       RunSettings& settings, ModelCard& card, const Communicator& world)
    : TrainingLog(data, reading, start, card, world) {
  const TrainConfig& config = settings.config;
  if (card.label)
    notes.push_back(fmt::format("only rows with a positive {} are taken", quote(card.label->column)));
  for (const auto& [count, what] :
       {std::pair(left_out.without_user, "name no user, and are passed over"),
        {left_out.not_taken, "are not taken, by their label or weight"},
        {rows_known_before, "are in the model already, and do not count twice"}}) {
    if (count > 0) notes.push_back(fmt::format("{} rows {}", count, what));
  }
  if (!config.columns.time && (has_column(data, "time") || has_column(data, "timestamp")))
    notes.push_back(
        advice("the log seems to have times; name their column with `time` to favour recent rows and "
               "validate on the future"));
  if (clock.strays > 0) {
    const std::string message =
        fmt::format("{} rows have times long after all others, so the log is taken to end at {}",
                    clock.strays, card.has_dates() ? time_in_words(clock.now) : fmt::format("{}", clock.now));
    100 * clock.strays > data.size() ? warn(message) : notes.push_back(message);
  }
  settle_seen(settings, card.recipe);
  if (!continues_histories) card.has_repeats = card.recipe.keeps_seen || repeating_share >= kOftenRepeating;
  settle_recipe(config, card);
  if (config.holds_out()) prepare_validation(data, reading, start, config, card);

  Recipe& recipe = card.recipe;
  if (validation) recipe.half_lives = validation->recipe().half_lives;
  all.popularity = all.faded_counts(recipe, std::nullopt);
  all.trends =
      recipe.half_lives.trending ? all.faded_counts(recipe, recipe.half_lives.trending) : all.popularity;
  if (config.keeps_neighbours()) all.neighbours = find_neighbours(all.users, all.items, recipe);
}

void CountedLog::settle_seen(RunSettings& settings, Recipe& recipe) {
  const TrainConfig& config = settings.config;
  TrainConfig::Validation& given = settings.config.validation;
  const bool keeps = keeps_seen(given.keep_seen, given.drop_seen)
                         .value_or(config.is(Architecture::repeat) || repeating_share >= kOftenRepeating);
  settings.derive([&] { (keeps ? given.keep_seen : given.drop_seen) = true; });
  recipe.keeps_seen = keeps;
  notes.push_back(fmt::format("{:.0f}% of the rows repeat an item of their user; {}", 100 * repeating_share,
                              keeps ? advice("seen items may be recommended, unless you pass `drop_seen`")
                                    : advice("seen items are not recommended, unless you pass `keep_seen`")));
}

// As it is before any validation. What an earlier run has chosen stays until then.
void CountedLog::settle_recipe(const TrainConfig& config, ModelCard& card) const {
  Recipe& recipe = card.recipe;
  card.has_shared_clock = clock.is_shared;
  recipe.now = clock.now;
  recipe.mean_weight = mean_over(all.users, &Event::weight, all.items.world());
  if (recipe.blend.sources.empty() || !config.is(Architecture::automatic))
    recipe.blend = usual_blend(config, recipe.keeps_seen);
  HalfLives& lives = recipe.half_lives;
  if (config.model.half_life) {
    lives.trending = lives.repeat = lives.neighbours = given_half_life(config, card.has_dates());
  } else if (!lives.trending && clock.span > 0 && !(continues_histories && clock.is_shared)) {
    lives.trending = clock.window;
  }
}

void CountedLog::prepare_validation(const Source& data, const LogReading& reading, const Start& start,
                                    const TrainConfig& config, ModelCard& card) {
  const Communicator& world = all.items.world();
  Split split = hold_out(all.users, clock, card.has_dates(), config, world);
  Index rows = 0;
  for (const User& user : split.later) rows += std::ssize(user.events);
  const Index later_users = world.sum(std::ssize(split.later));
  if (rows = world.sum(rows); later_users >= (config.run.continue_from ? kLeastUsers : 1)) {
    notes.push_back(fmt::format("validating on {}: {} rows", split.note, rows));
    cut = split.cut;
    if (start.kind == Start::Kind::warm && config.has_towers()) {
      if (const auto trained =
              load_histories(start.checkpoint.value(), Lanes(reading.lanes, world.size()), world))
        warn_of_known_rows(split.later, *trained, world);
    }
    validation.emplace(std::move(split), *this, data, reading, card.recipe, config);
    card.has_sessions = validation->has_sessions();
    if (card.has_sessions)
      notes.emplace_back(
          "hardly any of their users is known, as with sessions; so choices also go by each one's last item, "
          "given the others");
    if (later_users < kLeastUsers)
      warn(
          advice("only {} users have held-out rows, so the figures and all that is chosen by them are mostly "
                 "chance; see `holdout`",
                 later_users));
  } else if (config.run.continue_from) {
    // A small day is nothing odd, but one without any new row is.
    const std::string message =
        fmt::format("too few new rows are left to validate on, so the earlier run's choices stay{}",
                    config.has_towers() && config.stops_early() ? ", and the towers train one epoch" : "");
    rows == 0 && config.stops_early() ? warn(message) : notes.push_back(message);
  } else if (config.has_towers() && !config.is(Architecture::automatic)) {
    refuse("no user has enough rows to hold one out; check `user`, or give `epochs` without `no_refit`");
  } else if (!config.is(Architecture::popular)) {
    warn(advice("no user has enough rows to hold one out, so nothing is chosen by validation; check `user`"));
  }
}

}  // namespace shardgrad::retrieval
