#include "shardgrad/apps/retrieval/train/validation.h"

#include "shardgrad/apps/retrieval/train/blend_fit.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kFewUsers = 4000;

std::vector<Probe> about(Index count, std::vector<Probe> probes, const Communicator& world) {
  const Index all = world.sum(std::ssize(probes));
  std::erase_if(probes, [&](const Probe& probe) {
    return static_cast<Index>(scale_to(scramble(probe.user->key + count), all)) >= count;
  });
  return probes;
}

// Each is `factor` times the one before, down from `longest`.
std::vector<double> lengths_down(double longest, double factor, int count) {
  std::vector<double> lengths{longest};
  while (std::ssize(lengths) < count) lengths.push_back(lengths.back() / factor);
  return lengths;
}

bool is_within(const ListSources& some, const ListSources& all) {
  return std::ranges::all_of(some, [&](ListSource each) { return is_common(each) || has(all, each); });
}

}  // namespace

Validation::Validation(Split split, const TrainingLog& log, const Source& data, LogReading reading,
                       Recipe recipe, const TrainConfig& config)
    : config_(&config), kept_{.users = std::move(split.kept)}, recipe_(std::move(recipe)) {
  const Communicator& world = log.all.items.world();
  kept_.items = log.all.items;
  if (config.columns.has_features()) hide_later_features(split.later, data, std::move(reading));
  kept_.items = kept_.items.counted_in(kept_.users);
  recipe_.now = split.cut.value_or(recipe_.now);
  recipe_.mean_weight = mean_over(kept_.users, &Event::weight, world);
  probes_ = about(config.validation.users.value(), probes_for(split.later, kept_, newcomers_), world);
  if (world.sum(std::ssize(probes_)) == 0)
    refuse("the sample to validate on is empty; raise `validation_users`");
  probe_sessions(split.later);
  few_probes_ = about(kFewUsers, probes_, world);
  if (!recipe_.keeps_seen) warn_of_repeats(probes_, world);

  kept_.popularity = kept_.faded_counts(recipe_, std::nullopt);
  choose_half_lives(log.clock);
  std::vector<Blend> blends;
  for (const ListSource source : sources_of(config, recipe_.keeps_seen)) {
    if (source != ListSource::towers) blends.push_back(alone(source));
  }
  for (const Metrics& each : Judge(kept_, recipe_, nullptr, *config.validation.top).measure(probes_, blends))
    counted_.emplace_back(name_of(blends[counted_.size()].sources.front(), config), each);
  if (!config.keeps_neighbours()) kept_.links = {};
}

void Validation::probe_sessions(const std::vector<User>& later) {
  const Communicator& world = kept_.items.world();
  const auto is_known = [](const Probe& probe) { return !probe.user->events.empty(); };
  if (20 * world.sum(std::ranges::count_if(probes_, is_known)) >= world.sum(std::ssize(probes_))) return;
  for (const Probe& probe : probes_) {
    User begun = *find_user(later, probe.user->key);
    const std::optional<Index> last = last_of(begun);
    Words wanted;
    std::erase_if(begun.events, [&](const Event& event) {
      if (row_key(begun.key, event) == last) wanted = {event.item};
      return row_key(begun.key, event) == last;
    });
    if (!begun.events.empty())
      session_probes_.push_back({&newcomers_.emplace_back(std::move(begun)), wanted});
  }
  is_by_sessions_ = world.sum(std::ssize(session_probes_)) > 0;
}

// Users and items have the features of their latest rows, which may be held out. Those of an earlier run's
// log are not used instead, since a resumed run no longer has them.
void Validation::hide_later_features(const std::vector<User>& later, const Source& data, LogReading reading) {
  const Communicator world = kept_.items.world();
  for (const User& user : later) {
    for (const Event& event : user.events) reading.hidden.push_back(row_key(user.key, event));
  }
  reading.hidden = concatenated(std::move(reading.hidden), world);
  sort_distinct(reading.hidden);
  Log before = read_log(data, reading, world);
  for (User& user : kept_.users) {
    const User* found = find_user(before.users, user.key);
    if (find_user(later, user.key) != nullptr) user.features = found == nullptr ? Words() : found->features;
  }
  const Catalogue described(std::move(before.items), world);
  const Words later_rows = kept_.items.tally(later, [](const Event& /*event*/) { return 1; });
  std::vector<Item> items = kept_.items.mine();
  for (std::size_t place = 0; place < items.size(); ++place) {
    const Item* found = described.find(items[place].key);
    if (later_rows[place] > 0) items[place].features = found == nullptr ? Words() : found->features;
  }
  kept_.items = {std::move(items), world};
}

// Tries none, and then each of the lengths. `count` brings the log in line with the recipe.
void Validation::choose(std::optional<double>& half_life, const std::vector<double>& lengths,
                        ListSource source, const std::function<void()>& count) {
  if (lengths.empty()) return count();
  const auto merit_of = [&](std::optional<double> length) {
    half_life = length;
    count();
    const Metrics metrics = Judge(kept_, recipe_, nullptr, *config_->validation.top)
                                .measure(few_probes_, std::vector{alone(source)})[0];
    return metrics.recall + metrics.ndcg;
  };
  std::optional<double> best;
  double best_merit = merit_of(best);
  for (const double length : lengths) {
    const double merit = merit_of(length);
    if (merit > best_merit) std::tie(best, best_merit) = std::pair(length, merit);
    // Counting neighbours takes long, so their search ends once it goes downhill.
    if (&half_life == &recipe_.half_lives.neighbours && best != length) break;
  }
  if (std::exchange(half_life, best) != best) count();
}

void Validation::choose_half_lives(const Clock& clock) {
  HalfLives& lives = recipe_.half_lives;
  const bool fades = clock.span > 0 && !config_->model.half_life;
  if (!config_->model.half_life) lives = {};
  const auto around_window = [&](double longest, double factor, int count) {
    return fades ? lengths_down(longest * clock.window, factor, count) : std::vector<double>();
  };
  choose(lives.trending, around_window(32, 2, 11), ListSource::trending,
         [&] { kept_.trends = kept_.faded_counts(recipe_, lives.trending); });
  if (is_by_sessions_) few_probes_ = about(kFewUsers, session_probes_, kept_.items.world());
  if (recipe_.keeps_seen) choose(lives.repeat, around_window(64, 2, 9), ListSource::repeat, [] {});
  choose(lives.neighbours, around_window(8, 4, 3), ListSource::neighbours,
         [&] { kept_.link_neighbours(recipe_); });
  lives.reach.reset();
  if (config_->columns.time) choose(lives.reach, lengths_down(64, 4, 4), ListSource::neighbours, [] {});
}

// Of each source alone and of each set of them, the best. A further source must earn its place.
Verdict Validation::best_blend(const Judge& judge) const {
  constexpr double kCostOfSource = 0.002;
  const ListSources sources = sources_of(*config_, recipe_.keeps_seen),
                    personal(sources.begin() + 2, sources.end());
  const BlendFit fit(judge, few_probes_, sources,
                     std::clamp<Index>(*config_->validation.top, kLeastDepth, 4 * kLeastDepth),
                     kept_.items.world());
  std::vector<Blend> blends;
  std::ranges::transform(sources, std::back_inserter(blends), alone);
  for (unsigned set = 1; set < 1U << personal.size(); ++set) {
    ListSources some;
    for (std::size_t i = 0; i < personal.size(); ++i) {
      if ((set >> i & 1) != 0) some.push_back(personal[i]);
    }
    some.insert(some.end(), {ListSource::popular, ListSource::trending});
    blends.push_back(fit.of(some));
  }
  const std::vector<Metrics> scores = judge.measure(choosing_probes(), blends);
  const double floor = std::ranges::max(std::span(scores).first(sources.size()), {}, &Metrics::recall).recall;
  const auto merit_of = [&](std::size_t b) {
    const double cost = kCostOfSource * static_cast<double>(blends[b].sources.size());
    return scores[b].recall < floor ? -1 : (scores[b].recall + scores[b].ndcg / 2) * (1 - cost);
  };
  std::size_t best = 1;  // trending, which wins a tie with popular because it lets items fade
  for (std::size_t b = 0; b < blends.size(); ++b) best = merit_of(b) > merit_of(best) ? b : best;

  Verdict verdict{blends[best], scores[best], scores[sources.size() - 1]};
  for (const ListSource source : personal) {
    if (!has(verdict.blend.sources, source)) continue;
    double without = 0;
    for (std::size_t b = 0; b < blends.size(); ++b) {
      if (!has(blends[b].sources, source) && is_within(blends[b].sources, verdict.blend.sources))
        without = std::max(without, scores[b].recall);
    }
    verdict.gains[name_of(source, *config_)] = verdict.model.recall - without;
  }
  return verdict;
}

Verdict Validation::of(Network& network) const {
  const Judge judge(kept_, recipe_, &network, *config_->validation.top);
  // Recall can creep up for hundreds of epochs, so a rise by less than this share does not renew the
  // patience.
  constexpr double kLeastGain = 0.002;
  // Towers that add nothing to a blend yet go on only while they learn fast.
  constexpr double kShareOfTowers = 0.1;
  Verdict verdict{recipe_.blend};
  if (config_->is(Architecture::automatic)) {
    verdict = best_blend(judge);
  } else {
    verdict.model = judge.measure(choosing_probes(), {&recipe_.blend, 1})[0];
  }
  verdict.loss = {loss_of(verdict.model) + kShareOfTowers * loss_of(verdict.towers),
                  kLeastGain * verdict.model.recall};
  if (!is_by_sessions_) return verdict;
  verdict.model = judge.measure(probes_, {&verdict.blend, 1})[0];
  if (config_->is(Architecture::automatic))
    verdict.towers = judge.measure(probes_, std::vector{alone(ListSource::towers)})[0];
  return verdict;
}

Evaluation Validation::beside_sources(const Metrics& model, const Metrics& towers) const {
  Evaluation evaluation{*config_->validation.top, model, counted_};
  if (config_->has_towers())
    evaluation.sources.emplace_back(name_of(ListSource::towers, *config_),
                                    config_->is(Architecture::automatic) ? towers : model);
  return evaluation;
}

}  // namespace shardgrad::retrieval
