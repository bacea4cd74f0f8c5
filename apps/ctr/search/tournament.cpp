#include "shardgrad/apps/ctr/search/tournament.h"

#include <list>
#include <set>
#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/search/held_out.h"
#include "shardgrad/apps/ctr/train/holdout.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr double kUsualWork = 1.1e12;
constexpr Index kFolds = 5;
constexpr Index kMostRowsForFolds = 300'000;
constexpr Index kRowsOfAShortTrial = 1'000'000;
constexpr Index kPatience = 4;

// A stage takes on no further trial once the search has spent this share of its budget.
constexpr double kBudgetUpToRecipes = 0.45, kBudgetUpToSecondFolds = 0.6;

// On large data, candidates are compared after a short while, and only the best are then trained in full.
enum class Length : std::uint8_t { usual, cut_short, in_full };

struct Candidate {
  Recipe recipe;
  Length length;
  std::vector<Trial> trials;   // one for each fold so far
  std::vector<float> outputs;  // theirs, end to end
  bool is_dropped = false;
  double weight = 0;

  Index folds() const { return std::ssize(trials); }
};

// The stages of a search, which `run` takes in this order:
//
//                   small data                     large data, which has one fold
//     first         the usual model on all folds   cut short
//     recipes       each on one fold               cut short
//     second folds  the better half on another     -
//     finalists     the best on all folds          the best anew, in full
//     blend         its members anew, on all rows
class Tournament {
 public:
  Tournament(const TrainConfig& given, const Source& data, bool takes_newest, Trials& trials,
             Observer& observer, const Communicator& world)
      : given_(given),
        data_(data),
        trials_(trials),
        observer_(observer),
        world_(world),
        budget_(kUsualWork * *given.search.effort),
        takes_newest_(takes_newest),
        folds_(!given.validation.holdout && !given.validation.fold && !takes_newest &&
                       data.size() <= kMostRowsForFolds
                   ? kFolds
                   : 1),
        first_length_(data.size() > kMostRowsForFolds && given.stops_early() ? Length::cut_short
                                                                             : Length::usual) {}

  SearchResult run(const Leads& leads, const std::function<void()>& after_warnings) {
    Candidate& first = candidates_.emplace_back(Candidate{first_recipe(given_), first_length_});
    advance(first, 1);
    SearchResult result{.card = first.trials.front().card};
    pass_on_warnings(first);
    after_warnings();
    advance(first, folds_);
    result.report.crosses = leads.crosses;
    observer_.note(leads.crosses.empty() ? "no cross stands out"
                                         : "crosses to try: " + printable(joined(leads.crosses, ", ")));
    try_recipes(other_recipes(given_, leads, result.card.schema), !leads.crosses.empty());
    give_second_folds();
    const std::vector<Candidate*> finalists =
        first_length_ == Length::cut_short ? finalists_in_full() : finalists_on_all_folds();
    if (finalists.empty()) fail<NonFiniteError>("every model has diverged when it was trained in full");
    blend(finalists, result);
    for (const Candidate* candidate : finalists) pass_on_warnings(*candidate);
    result.report.ranking = ranking();
    return result;
  }

 private:
  bool has_spent(double share) const { return trials_.total().work >= share * budget_; }

  void pass_on_warnings(const Candidate& candidate) {
    for (const std::string& warning : candidate.trials.front().warnings) {
      if (warned_.insert(warning).second) warn(warning);
    }
  }

  TrainConfig config_of(const Candidate& candidate, Index fold) const {
    TrainConfig config = candidate.recipe.config;
    config.search = {};
    config.data.eval = std::vector<std::string>();
    config.run.strict = false;
    config.run.pause_after.reset();
    config.training.seed = *config.training.seed + fold;
    if (!config.training.average_weights) config.training.average_weights = YesNo::yes;
    if (!config.validation.patience) config.validation.patience = kPatience;
    config.validation.no_refit = true;
    if (folds_ > 1) config.validation.fold = fold;
    if (!config.validation.holdout)
      config.validation.holdout = folds_ > 1 ? 1.0 / kFolds : usual_holdout(data_.size());
    if (candidate.length == Length::cut_short) {
      // The batch of large data would leave a short trial few steps.
      if (data_.size() >= kLargeDataRows)
        unless_set(config.training.batch_size, usual_batch_size(data_.size()));
      config.training.steps = steps_through(std::min(data_.size(), kRowsOfAShortTrial), config);
    }
    return config;
  }

  Index steps_through(Index rows, const TrainConfig& config) const {
    return (rows - 1) / config.training.batch_size.value_or(usual_batch_size(data_.size())) + 1;
  }

  static void leave_out(Candidate& candidate, std::string_view why) {
    candidate.is_dropped = true;
    warn(fmt::format("the search leaves out {}: {}", candidate.recipe.flags, why.substr(0, why.find('\n'))));
  }

  void advance(Candidate& candidate, Index folds) {
    while (candidate.folds() < folds && !candidate.is_dropped) {
      const TrainConfig config = config_of(candidate, candidate.folds());
      // A recipe of the search's own may not go with a width or a limit that was given. Any other error may
      // be the machine's, which must not decide the search.
      if (const std::optional<std::string> why = trials_.objection_to(config))
        return leave_out(candidate, *why);
      try {
        candidate.trials.push_back(trials_.run(config));
      } catch (const TableFull& error) {
        if (&candidate == &candidates_.front()) throw;
        return leave_out(candidate, error.what());
      } catch (const NonFiniteError&) {
        if (&candidate == &candidates_.front()) throw;
        candidate.is_dropped = true;
        observer_.note("diverged, and dropped: " + candidate.recipe.flags);
        return;
      }
      const Trial& trial = candidate.trials.back();
      if (candidate.folds() > std::ssize(by_fold_)) read_fold(candidate.folds() - 1);
      candidate.outputs.insert(candidate.outputs.end(), trial.outputs.begin(), trial.outputs.end());
      observer_.note(fmt::format("{}: fold {} of {}, loss {:.5f}, {:.0f}% of the effort spent: {}",
                                 trial.name, candidate.folds(), folds_,
                                 by_fold_[candidate.folds() - 1].loss_of(trial.outputs),
                                 100 * trials_.total().work / budget_, name_of(candidate)));
    }
  }

  static std::string name_of(const Candidate& candidate) {
    return candidate.recipe.flags.empty() ? "as given" : candidate.recipe.flags;
  }

  void read_fold(Index fold) {
    const DataSchema& schema = candidates_.front().trials.front().card.schema;
    const std::unique_ptr<RowScan> rows = trials_.held_out_rows(config_of(candidates_.front(), fold));
    world_.together(
        [&] { by_fold_.push_back(HeldOut::of(*rows, schema.targets.front(), *given_.validation.ndcg_at)); });
    if (fold == 0)
      rows_ = by_fold_.back();
    else
      rows_.append(by_fold_.back());
  }

  // Null if it has been tried already.
  Candidate* enter(const Recipe& recipe, Index folds) {
    const auto settings_of = [](Recipe each) {
      return detail::settings_of(each.config, nullptr).saved_values();
    };
    if (std::ranges::count(candidates_, settings_of(recipe),
                           [&](const Candidate& each) { return settings_of(each.recipe); }) > 0)
      return nullptr;
    Candidate& candidate = candidates_.emplace_back(Candidate{recipe, first_length_});
    advance(candidate, folds);
    return &candidate;
  }

  std::span<const float> outputs_on(const Candidate& candidate, Index folds) const {
    Index rows = 0;
    for (Index fold = 0; fold < folds; ++fold) rows += by_fold_[fold].size();
    return std::span(candidate.outputs).first(rows * rows_.width);
  }

  double loss_on(const Candidate& candidate, Index folds) const {
    return rows_.loss_of(outputs_on(candidate, folds));
  }

  // Of those that have run so many folds: first the members of their blend, and then the others by loss.
  std::vector<Candidate*> most_useful(Index folds) {
    std::vector<Candidate*> field;
    std::vector<std::span<const float>> outputs;
    for (Candidate& candidate : candidates_) {
      if (candidate.folds() < folds || candidate.is_dropped) continue;
      field.push_back(&candidate);
      outputs.push_back(outputs_on(candidate, folds));
    }
    const std::vector<double> weights = blend_weights(outputs, rows_, most_members());
    std::map<std::tuple<double, double, std::size_t>, Candidate*> ordered;
    for (std::size_t i = 0; i < field.size(); ++i)
      ordered[{-weights[i], rows_.loss_of(outputs[i]), i}] = field[i];
    field.clear();
    for (const auto& [key, candidate] : ordered) field.push_back(candidate);
    return field;
  }

  // Each member costs its memory and its time whenever the blend scores.
  Index most_members() const { return folds_ > 1 ? 4 : 3; }

  // What stands out in the data gets one trial, however small the effort.
  void try_recipes(const std::vector<Recipe>& recipes, bool has_crosses) {
    for (const Recipe& recipe : recipes) {
      if ((has_crosses && candidates_.size() == 1) || !has_spent(kBudgetUpToRecipes)) enter(recipe, 1);
    }
  }

  void give_second_folds() {
    const std::vector<Candidate*> field = most_useful(1);
    for (Candidate* candidate : std::span(field).first((field.size() + 1) / 2)) {
      if (!has_spent(kBudgetUpToSecondFolds)) advance(*candidate, std::min<Index>(2, folds_));
    }
  }

  bool can_afford_another(const std::vector<Candidate*>& finalists, double work) const {
    return trials_.total().work + work <= budget_ && std::ssize(finalists) <= most_members();
  }

  std::vector<Candidate*> finalists_on_all_folds() {
    std::vector<Candidate*> finalists;
    for (Candidate* candidate : most_useful(std::min<Index>(2, folds_))) {
      const double work_left =
          static_cast<double>(folds_ - candidate->folds()) * candidate->trials.front().work;
      if (!finalists.empty() && !can_afford_another(finalists, work_left)) continue;
      advance(*candidate, folds_);
      if (!candidate->is_dropped) finalists.push_back(candidate);
    }
    for (Candidate& candidate : candidates_) {
      if (candidate.folds() == folds_ && std::ranges::count(finalists, &candidate) == 0)
        finalists.push_back(&candidate);
    }
    return finalists;
  }

  std::vector<Candidate*> finalists_in_full() {
    const std::size_t least = *given_.search.effort >= 1 ? 2 : 1;
    std::vector<Candidate*> finalists;
    for (const Candidate* chosen : most_useful(1)) {
      if (finalists.size() >= least && !can_afford_another(finalists, 0)) continue;
      Candidate& candidate = candidates_.emplace_back(
          Candidate{{name_of(*chosen) + ", in full", chosen->recipe.config}, Length::in_full});
      advance(candidate, 1);
      if (!candidate.is_dropped) finalists.push_back(&candidate);
    }
    return finalists;
  }

  // On all rows, for as many epochs as were best on that fold, and at least one.
  Trial refit(const Candidate& candidate, Index fold, Index member) {
    TrainConfig config = config_of(candidate, fold);
    config.training.seed = *given_.training.seed + member;
    const Index rows = data_.size(), trained = rows - by_fold_[fold].size();
    if (config.stops_early())
      config.training.steps = std::max(takes_newest_ ? candidate.trials[fold].best_step * rows / trained
                                                     : candidate.trials[fold].best_step,
                                       steps_through(rows, config));
    config.validation = {};
    observer_.note("training on all rows: " + name_of(candidate));
    return trials_.run(config);
  }

  void blend(const std::vector<Candidate*>& finalists, SearchResult& result) {
    // Fewer rows are not worth training again for, unless they are the newest.
    constexpr double kLeastShareToRefit = 0.02;
    const bool refits = !*given_.validation.no_refit &&
                        (given_.stops_early() || !given_.validation.holdout) &&
                        (takes_newest_ ||
                         rows_.size() > std::llround(kLeastShareToRefit * static_cast<double>(data_.size())));
    std::vector<std::span<const float>> outputs;
    for (const Candidate* candidate : finalists) outputs.emplace_back(candidate->outputs);
    const std::vector<double> weights = blend_weights(outputs, rows_, most_members());
    std::multimap<double, BlendMember, std::greater<>> members;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      finalists[i]->weight = weights[i];
      if (weights[i] == 0) continue;
      for (Index fold = 0; fold < folds_; ++fold) {
        const Trial trial =
            refits ? refit(*finalists[i], fold, std::ssize(members)) : finalists[i]->trials[fold];
        members.emplace(weights[i], BlendMember{trial.network, weights[i] / static_cast<double>(folds_),
                                                trial.name, trial.keeps_field_order});
      }
    }
    for (const auto& [weight, member] : members) result.card.members.push_back(member);
    world_.together([&] { result.held_out = rows_.scores_of(blended(outputs, weights)); });
  }

  std::vector<SearchReport::Entry> ranking() const {
    std::multimap<std::pair<Index, double>, SearchReport::Entry> ordered;
    for (const Candidate& candidate : candidates_) {
      if (candidate.trials.empty()) continue;
      const double loss = loss_on(candidate, candidate.folds());
      ordered.emplace(std::pair(-candidate.folds(), loss),
                      SearchReport::Entry{name_of(candidate), candidate.trials.front().name,
                                          candidate.folds(), loss_on(candidate, 1), loss, candidate.weight});
    }
    std::vector<SearchReport::Entry> entries;
    for (const auto& [key, entry] : ordered) entries.push_back(entry);
    return entries;
  }

  const TrainConfig& given_;
  const Source& data_;
  Trials& trials_;
  Observer& observer_;
  Communicator world_;
  double budget_;
  bool takes_newest_;  // as held-out rows
  Index folds_;
  Length first_length_;
  std::list<Candidate> candidates_;
  std::set<std::string> warned_;
  std::vector<HeldOut> by_fold_;
  HeldOut rows_{};  // of all folds so far, end to end
};

}  // namespace

SearchResult run_tournament(const TrainConfig& given, const Source& data, bool takes_newest,
                            const Leads& leads, Trials& trials, Observer& observer,
                            const std::function<void()>& after_warnings, const Communicator& world) {
  return Tournament(given, data, takes_newest, trials, observer, world).run(leads, after_warnings);
}

}  // namespace shardgrad::ctr::detail
