#include "shardgrad/apps/ctr/search/tournament.h"

#include <list>
#include <set>
#include "shardgrad/apps/ctr/config/defaults.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/search/blend.h"
#include "shardgrad/apps/ctr/search/cross_search.h"
#include "shardgrad/core/log.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr double kUsualWork = 1.1e12;
constexpr Index kFolds = 5;
constexpr Index kMostRowsForFolds = 300'000;
constexpr Index kRowsOfAShortTrial = 1'000'000;
constexpr Index kPatience = 4;

struct Entrant {
  Recipe recipe;
  std::vector<Trial> trials;   // one for each fold so far
  std::vector<float> outputs;  // theirs, end to end
  bool is_dropped = false;
  bool reads_new_rows = false;  // that the short trials have not reached
  double weight = 0;

  Index folds() const { return std::ssize(trials); }
};

// All recipes run on one fold, the better half on a second, and the best on all. Large data has a single
// fold, on which recipes first run for a short while, and the best then in full.
class Tournament {
 public:
  Tournament(const TrainConfig& given, const Source& data, Trials& trials, Observer& observer,
             const Communicator& world)
      : given_(given),
        data_(data),
        trials_(trials),
        observer_(observer),
        world_(world),
        budget_(kUsualWork * *given.search.effort),
        chooses_rows_(!given.validation.holdout && *given.validation.holdout_by == HoldoutBy::random &&
                      !given.validation.fold.is_set()),
        folds_(chooses_rows_ && data.size() <= kMostRowsForFolds ? kFolds : 1),
        is_short_(data.size() > kMostRowsForFolds && given.stops_early()) {}

  SearchResult run(const std::function<void()>& after_warnings) {
    Entrant& first = entrants_.emplace_back(Entrant{first_recipe(given_)});
    advance(first, 1);
    SearchResult result{.card = first.trials.front().card};
    pass_on_warnings(first);
    after_warnings();
    advance(first, folds_);
    result.report.crosses = choose_crosses(first, result.card.schema);

    for (const Recipe& recipe :
         other_recipes(Recipe{"", given_}.with({{"cross", result.report.crosses}}), result.card.schema)) {
      if (has_spent(0.45)) break;
      enter(recipe, 1);
    }
    const std::vector<Entrant*> after_one = most_useful(1);
    for (Entrant* entrant : std::span(after_one).first((after_one.size() + 1) / 2)) {
      if (!has_spent(0.6)) advance(*entrant, std::min<Index>(2, folds_));
    }
    const std::vector<Entrant*> finalists = train_finalists();
    blend(finalists, result);
    for (const Entrant* entrant : finalists) pass_on_warnings(*entrant);
    result.report.ranking = ranking();
    return result;
  }

 private:
  bool has_spent(double share) const { return trials_.total().work >= share * budget_; }

  void pass_on_warnings(const Entrant& entrant) {
    for (const std::string& warning : entrant.trials.front().warnings) {
      if (warned_.insert(warning).second) warn(warning);
    }
  }

  TrainConfig config_of(const Recipe& recipe, Index fold) const {
    TrainConfig config = recipe.config;
    config.search = {};
    config.data.eval = std::vector<std::string>();
    config.run.strict = false;
    config.training.seed = *config.training.seed + fold;
    if (!config.training.average_weights) config.training.average_weights = YesNo::yes;
    if (!config.validation.patience.is_set()) config.validation.patience = kPatience;
    if (folds_ > 1) config.validation.fold = fold;
    if (!config.validation.holdout)
      config.validation.holdout = folds_ > 1 ? 1.0 / kFolds : usual_holdout(data_.size());
    if (is_short_)
      config.training.steps = (std::min(data_.size(), kRowsOfAShortTrial) - 1) /
                                  config.training.batch_size.value_or(usual_batch_size(data_.size())) +
                              1;
    return config;
  }

  void advance(Entrant& entrant, Index folds) {
    while (entrant.folds() < folds && !entrant.is_dropped) {
      try {
        entrant.trials.push_back(trials_.run(config_of(entrant.recipe, entrant.folds())));
      } catch (const NonFiniteError&) {
        if (&entrant == &entrants_.front()) throw;
        entrant.is_dropped = true;
        observer_.note("diverged, and dropped: " + entrant.recipe.flags);
        return;
      } catch (const InputError& error) {
        // A recipe of the search's own may not go with a width or a limit that was given.
        if (&entrant == &entrants_.front() || entrant.reads_new_rows) throw;
        entrant.is_dropped = true;
        const std::string_view why = error.what();
        warn(
            fmt::format("the search leaves out {}: {}", entrant.recipe.flags, why.substr(0, why.find('\n'))));
        return;
      }
      const Trial& trial = entrant.trials.back();
      if (entrant.folds() > std::ssize(by_fold_)) read_fold(entrant.folds() - 1);
      entrant.outputs.insert(entrant.outputs.end(), trial.outputs.begin(), trial.outputs.end());
      observer_.note(fmt::format("{}: fold {} of {}, loss {:.5f}, {:.0f}% of the effort spent: {}",
                                 trial.name, entrant.folds(), folds_,
                                 by_fold_[entrant.folds() - 1].loss_of(trial.outputs),
                                 100 * trials_.total().work / budget_, name_of(entrant)));
    }
  }

  static std::string name_of(const Entrant& entrant) {
    return entrant.recipe.flags.empty() ? "as given" : entrant.recipe.flags;
  }

  std::unique_ptr<RowScan> rows_of(Index fold, const DataSchema& schema) const {
    return held_out_rows(config_of(entrants_.front().recipe, fold), data_, schema);
  }

  void read_fold(Index fold) {
    const DataSchema& schema = entrants_.front().trials.front().card.schema;
    world_.together(
        [&] { by_fold_.push_back(HeldOut::of(*rows_of(fold, schema), schema.targets.front().task)); });
    rows_.task = by_fold_.back().task;
    rows_.append(by_fold_.back());
  }

  // Null if it has been tried already.
  Entrant* enter(const Recipe& recipe, Index folds) {
    const auto settings_of = [](const Recipe& each) { return RunSettings(each.config, nullptr).to_toml(); };
    if (std::ranges::count(entrants_, settings_of(recipe),
                           [&](const Entrant& each) { return settings_of(each.recipe); }) > 0)
      return nullptr;
    Entrant& entrant = entrants_.emplace_back(Entrant{recipe});
    advance(entrant, folds);
    return &entrant;
  }

  std::span<const float> outputs_on(const Entrant& entrant, Index folds) const {
    Index rows = 0;
    for (Index fold = 0; fold < folds; ++fold) rows += by_fold_[fold].size();
    return std::span(entrant.outputs).first(rows);
  }

  double loss_on(const Entrant& entrant, Index folds) const {
    return rows_.loss_of(outputs_on(entrant, folds));
  }

  // Those that the residuals suggest, unless training with them is clearly worse. Other families often gain
  // more from a cross than the first does, and the blend still has the model without any.
  std::vector<std::string> choose_crosses(const Entrant& plain, const DataSchema& schema) {
    if (given_.model.cross.is_set()) return {};
    std::vector<std::string> found, best;
    world_.together([&] {
      FieldKeys keys(schema, rows_.size());
      for (Index fold = 0; fold < folds_; ++fold)
        for_each_block(*rows_of(fold, schema), [&](const Examples& examples) { keys.add(examples); });
      found = find_crosses(keys, rows_, plain.outputs);
    });
    observer_.note(found.empty() ? "no cross stands out"
                                 : "crosses to try: " + printable(joined(found, ", ")));
    const Index folds = std::min<Index>(2, folds_);
    constexpr double kNoise = 0.005;
    double best_loss = loss_on(plain, folds) * (1 + kNoise);
    for (const std::size_t count : {1, 3, 8}) {
      const std::vector<std::string> some(found.begin(),
                                          found.begin() + static_cast<Index>(std::min(count, found.size())));
      const Entrant* crossed =
          count > 1 && has_spent(0.35) ? nullptr : enter(plain.recipe.with({{"cross", some}}), folds);
      if (crossed == nullptr || crossed->is_dropped || loss_on(*crossed, folds) >= best_loss) continue;
      best_loss = loss_on(*crossed, folds);
      best = some;
    }
    return best;
  }

  // Of those that have run so many folds: first the members of their blend, and then the others by loss.
  std::vector<Entrant*> most_useful(Index folds) {
    std::vector<Entrant*> field;
    std::vector<std::span<const float>> outputs;
    for (Entrant& entrant : entrants_) {
      if (entrant.folds() < folds || entrant.is_dropped) continue;
      field.push_back(&entrant);
      outputs.push_back(outputs_on(entrant, folds));
    }
    const std::vector<double> weights = blend_weights(outputs, rows_, most_members());
    std::map<std::tuple<double, double, std::size_t>, Entrant*> ordered;
    for (std::size_t i = 0; i < field.size(); ++i)
      ordered[{-weights[i], rows_.loss_of(outputs[i]), i}] = field[i];
    field.clear();
    for (const auto& [key, entrant] : ordered) field.push_back(entrant);
    return field;
  }

  // Each member costs its memory and its time whenever the blend scores.
  Index most_members() const { return folds_ > 1 ? 4 : 3; }

  std::vector<Entrant*> train_finalists() {
    const std::vector<Entrant*> field = most_useful(std::min<Index>(2, folds_));
    const bool starts_anew = std::exchange(is_short_, false);
    std::vector<Entrant*> finalists;
    for (Entrant* entrant : field) {
      const bool is_needed =
          finalists.empty() || (starts_anew && finalists.size() < 2 && *given_.search.effort >= 1);
      const double work_left = static_cast<double>(folds_ - entrant->folds()) * entrant->trials.front().work;
      if (!is_needed &&
          (trials_.total().work + work_left > budget_ || std::ssize(finalists) > most_members()))
        continue;
      if (starts_anew)
        entrant = &entrants_.emplace_back(Entrant{
            .recipe = {name_of(*entrant) + ", in full", entrant->recipe.config}, .reads_new_rows = true});
      advance(*entrant, folds_);
      if (!entrant->is_dropped) finalists.push_back(entrant);
    }
    for (Entrant& entrant : entrants_) {
      if (!starts_anew && entrant.folds() == folds_ && std::ranges::count(finalists, &entrant) == 0)
        finalists.push_back(&entrant);
    }
    if (finalists.empty()) fail<NonFiniteError>("every model has diverged when it was trained in full");
    return finalists;
  }

  // On all rows, for as many epochs as were best without the held-out ones.
  Trial refit(const Entrant& entrant) {
    TrainConfig config = config_of(entrant.recipe, 0);
    if (config.stops_early()) config.training.steps = entrant.trials.front().best_step;
    config.validation = {};
    observer_.note("training on all rows: " + name_of(entrant));
    return trials_.run(config);
  }

  void blend(const std::vector<Entrant*>& finalists, SearchResult& result) {
    // Fewer rows are not worth training again for.
    constexpr double kLeastShareToRefit = 0.02;
    const bool refits = folds_ == 1 && chooses_rows_ && usual_holdout(data_.size()) > kLeastShareToRefit;
    std::vector<std::span<const float>> outputs;
    for (const Entrant* entrant : finalists) outputs.emplace_back(entrant->outputs);
    const std::vector<double> weights = blend_weights(outputs, rows_, most_members());
    std::multimap<double, BlendMember, std::greater<>> members;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      finalists[i]->weight = weights[i];
      if (weights[i] == 0) continue;
      for (const Trial& trial : refits ? std::vector{refit(*finalists[i])} : finalists[i]->trials)
        members.emplace(weights[i],
                        BlendMember{trial.network, weights[i] / static_cast<double>(folds_), trial.name});
    }
    for (const auto& [weight, member] : members) result.card.members.push_back(member);
    Metrics metrics(rows_.task);
    metrics.add(Tensor::of(blended(outputs, weights)), Tensor::of(rows_.labels), Tensor::of(rows_.weights));
    world_.together([&] { result.held_out = metrics.finish({}); });
  }

  std::vector<SearchReport::Entry> ranking() const {
    std::multimap<std::pair<Index, double>, SearchReport::Entry> ordered;
    for (const Entrant& entrant : entrants_) {
      if (entrant.trials.empty()) continue;
      const double loss = loss_on(entrant, entrant.folds());
      ordered.emplace(std::pair(-entrant.folds(), loss),
                      SearchReport::Entry{name_of(entrant), entrant.trials.front().name, entrant.folds(),
                                          loss_on(entrant, 1), loss, entrant.weight});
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
  bool chooses_rows_;  // whether the user has left the held-out rows to the search
  Index folds_;
  bool is_short_;
  std::list<Entrant> entrants_;
  std::set<std::string> warned_;
  std::vector<HeldOut> by_fold_;
  HeldOut rows_{};  // of all folds so far, end to end
};

}  // namespace

SearchResult run_tournament(const TrainConfig& given, const Source& data, Trials& trials, Observer& observer,
                            const std::function<void()>& after_warnings, const Communicator& world) {
  return Tournament(given, data, trials, observer, world).run(after_warnings);
}

}  // namespace shardgrad::ctr::detail
