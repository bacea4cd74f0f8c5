// Admission, eviction and the disk tier, as training sees them.

#include <set>

#include "dist/scenarios.h"
#include "dist/tables.h"
#include "optim/rules.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/rows/key_index.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::test {
namespace {

// One dynamic variable and its optimizer. Gradients are whole numbers, so their sums ignore the rank count.
struct Training {
  Training(const Communicator& ranks, Index dim, const DynamicOptions& options, const Rule& rule)
      : store(ranks), table(store.dynamic_variable("table", dim, options)), optimizer(store, rule) {}

  Tensor gradient(Index rows, std::uint64_t seed) const {
    return small_numbers({rows, table.dim()}, seed, table.dtype());
  }

  void step(const std::vector<Index>& keys, std::uint64_t seed = 0) {
    const IndexedSlices mine =
        share_of({ids(keys), gradient(std::ssize(keys), seed)}, store.communicator(), seed);
    Tape tape;
    optimizer.minimize(tape, embedding_lookup(table, mine.indices) * mine.values);
  }

  void evaluate(const std::vector<Index>& keys) const {
    store.set_mode(Mode::inference);
    embedding_lookup(table, ids(keys));
    store.set_mode(Mode::training);
  }

  std::vector<Index> keys() const {
    std::vector<Index> all;
    for (const auto& [key, row] : contents_of(table, store.communicator())) all.push_back(key);
    return all;
  }

  VariableStore store;
  DynamicVariable table;
  Optimizer optimizer;
};

// The documented policies on a map, with exact counts and rows of one weight under Momentum{0.5, 0.5}.
class PolicyModel {
 public:
  explicit PolicyModel(const GrowthLimits& limits) : limits_(limits) {}

  // False if the step does not fit.
  bool step(const std::vector<Index>& keys, const Numbers& gradients) {
    if (limits_.ttl_steps > 0 && step_ % std::max<Index>(1, limits_.ttl_steps / 4) == 0) {
      std::erase_if(rows_, [&](const auto& row) { return step_ - row.second.last_step > limits_.ttl_steps; });
    }
    std::set<Index> used;
    for (const Index key : keys) {
      if (rows_.contains(key) || ++sightings_[key] >= limits_.min_count) used.insert(key);
    }
    if (limits_.max_keys > 0 && !make_room(used)) return false;
    for (const Index key : used) {
      Row& row = rows_.try_emplace(key, Row{.weight = static_cast<double>(key % 7)}).first->second;
      row.last_step = step_;
      row.uses += std::ranges::count(keys, key);
      double sum = 0;
      for (std::size_t i = 0; i < keys.size(); ++i) sum += keys[i] == key ? gradients[i] : 0;
      row.momentum = 0.5 * row.momentum + sum;
      row.weight -= 0.5 * row.momentum;
    }
    ++step_;
    return true;
  }

  void erase(const std::vector<Index>& keys) {
    for (const Index key : keys) rows_.erase(key);
  }

  Contents contents() const {
    Contents contents;
    for (const auto& [key, row] : rows_) contents[key] = {row.weight};
    return contents;
  }

 private:
  struct Row {
    double weight, momentum = 0;
    Index last_step = 0, uses = 0;
  };

  bool make_room(const std::set<Index>& used) {
    if (std::ssize(used) > limits_.max_keys) return false;
    std::set<std::pair<Index, Index>> idle;
    for (const auto& [key, row] : rows_) {
      if (!used.contains(key))
        idle.emplace(limits_.eviction == Eviction::least_recent ? row.last_step : row.uses, key);
    }
    const Index excess = std::ssize(idle) + std::ssize(used) - limits_.max_keys;
    Index to_free = excess > 0 ? excess + limits_.max_keys / 8 : 0;
    for (const auto& [score, key] : idle) {
      if (to_free-- > 0) rows_.erase(key);
    }
    return true;
  }

  GrowthLimits limits_;
  Index step_ = 0;
  std::map<Index, Row> rows_;
  std::map<Index, Index> sightings_;
};

void follow_model(const Scenario& scenario, const DynamicOptions& options) {
  Training training(world(), 1, options, Momentum{0.5, 0.5});
  PolicyModel model(options.limits);
  for (const Step& step : scenario.steps) {
    Choices choices(step.choices);
    const int op = choices.below(10), spread = 5 + choices.below(60);
    std::vector<Index> keys = step.ids;
    for (Index& key : keys) key = key % spread - 10;
    if (options.limits.max_keys > 0 && std::ssize(keys) > options.limits.max_keys + 2)
      keys.resize(options.limits.max_keys + 2);
    bool fits = true;
    if (op == 9) {
      training.table.erase(share_of(ids(keys)));
      model.erase(keys);
    } else if (op == 8) {
      training.evaluate(keys);
    } else if (fits = model.step(keys, numbers(training.gradient(std::ssize(keys), step.choices))); fits) {
      training.step(keys, step.choices);
    } else {
      expect_error({"'table'", "max_keys"}, [&] { training.step(keys); });
    }
    require(world(), contents_of(training.table) == model.contents(), "the contents");
    if (!fits) return;
  }
}

// Each scenario also chooses the threads, the storage, and whether admission joins the policy.
void check_policy(const std::function<GrowthLimits(Choices&)>& choose_limits) {
  for_all_scenarios([&](const Scenario& scenario) {
    Choices setup(scenario.setup);
    const Threads threads(1 + setup.below(2));
    DynamicOptions options{
        .initializer = counting_from_key(), .dtype = DType::float64, .limits = choose_limits(setup)};
    if (setup.below(3) == 2) options.limits.min_count = 2;
    if (setup.below(3) == 2) options.storage = {"hybrid", 1 + 50 * setup.below(8)};
    if (setup.below(5) == 4) options.owner = world().size() - 1;
    follow_model(scenario, options);
  });
}

TEST(Policy, Admission) {
  check_policy([](Choices& setup) { return GrowthLimits{.min_count = 2 + setup.below(5)}; });
}
TEST(Policy, Age) {
  check_policy([](Choices& setup) { return GrowthLimits{.ttl_steps = 1 + setup.below(12)}; });
}
TEST(Policy, LeastRecent) {
  check_policy([](Choices& setup) {
    return GrowthLimits{.ttl_steps = 4 * Index{setup.below(2)}, .max_keys = 6 + setup.below(24)};
  });
}
TEST(Policy, LeastFrequent) {
  check_policy([](Choices& setup) {
    return GrowthLimits{.max_keys = 6 + setup.below(24), .eviction = Eviction::least_frequent};
  });
}

// Skewed keys that crowd into four sectors, so that the sketch overcounts and is halved.
std::vector<Index> crowded_keys(int step) {
  std::vector<Index> keys(1500);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto popularity = static_cast<std::uint64_t>(std::pow(1e6, Random(step).uniform(i)));
    keys[i] = detail::unscramble(popularity << 62 | Random(0).bits(popularity) >> detail::kSectorBits);
  }
  return keys;
}

TableCounts counts_of(const DynamicVariable& table) { return table.table()->local_counts(); }

std::string digest_after_training(const Communicator& ranks, const GrowthLimits& limits,
                                  const StorageOptions& storage) {
  Training training(ranks, 8, {.limits = limits, .storage = storage}, Adagrad{0.1});
  for (int step = 0; step < 20; ++step) {
    training.step(crowded_keys(step), step);
    const Index size = training.table.size();
    EXPECT_TRUE(size > 0 && (limits.max_keys == 0 || size <= limits.max_keys)) << size;
  }
  const TableCounts counts = counts_of(training.table);
  const Index admitted = ranks.sum(counts.admitted), evicted = ranks.sum(counts.evicted);
  EXPECT_EQ(admitted - evicted, training.table.size());
  EXPECT_EQ(evicted > 0, limits.max_keys + limits.ttl_steps > 0);
  EXPECT_EQ(ranks.sum(counts.disk_reads) > 0, storage.kind == "hybrid");
  return training.store.digest();
}

TEST(Policy, BitsIgnoreRanksThreadsAndStorage) {
  std::set<std::string> digests;
  for (const GrowthLimits& limits :
       {GrowthLimits{},
        {.min_count = 3},
        {.ttl_steps = 4},
        {.max_keys = 2500},
        {.min_count = 2, .max_keys = 1000, .eviction = Eviction::least_frequent}}) {
    const std::string alone = digest_after_training({}, limits, {});
    EXPECT_TRUE(digests.insert(alone).second);
    on_each_rank_count([&](const Communicator& ranks) {
      const Threads threads(1 + ranks.size() % 2);
      EXPECT_EQ(digest_after_training(ranks, limits, {}), alone);
      EXPECT_EQ(digest_after_training(ranks, limits, {"hybrid", 10'000}), alone);
    });
  }
}

TEST(Admission, AKeyReadsAsTheDefaultRowUntilItIsAdmitted) {
  Training training(world(), 1,
                    {.initializer = 5, .default_row = floats({1}, {-1}), .limits = {.min_count = 3}}, Sgd{1});
  training.step({7});
  training.optimizer.apply({{training.table, {ids({7}), floats({1, 1}, {1})}}});
  for (const double expected : {-1, 5}) {
    const Tensor mine = share_of(ids({7}));
    expect_near(embedding_lookup(training.table, mine).value(), Tensor::full({mine.size(), 1}, expected));
  }
  training.table.upsert(ids({8}), floats({1, 1}, {2}));
  EXPECT_EQ(training.keys(), (std::vector<Index>{7, 8}));
}

TEST(Eviction, RanksCountsBeyondSixteenBits) {
  Training training(world(), 1, {.limits = {.max_keys = 3, .eviction = Eviction::least_frequent}}, Sgd());
  for (const auto& [key, uses] : std::map<Index, Index>{{1, 131'100}, {2, 66'001}, {3, 66'000}, {4, 1}}) {
    training.step(std::vector<Index>(uses, key));
  }
  EXPECT_EQ(training.keys(), (std::vector<Index>{1, 2, 4}));
}

TEST(Eviction, AStepThatCannotFitIsAnErrorThatKeepsTheRows) {
  for (const Eviction eviction : {Eviction::least_recent, Eviction::least_frequent}) {
    Training training(world(), 2, {.limits = {.max_keys = 4, .eviction = eviction}}, Adam());
    training.step({1, 2, 3});
    const std::string before = training.store.digest();
    expect_error({"'table'", "5 keys", "only 4", "`max_keys`"}, [&] { training.step({3, 4, 5, 6, 7}); });
    expect_error({"'table'", "only 4"}, [&] { training.table.upsert(first_ids(5), Tensor::zeros({5, 2})); });
    EXPECT_EQ(training.store.digest(), before);
    training.step({1, 2, 3});
    // The rows of a step's first lookup stay for its second.
    embedding_lookup(training.table, ids({7, 8, 9}));
    expect_error({"5 keys"}, [&] { embedding_lookup(training.table, ids({10, 11})); });
    training.step({10});
    EXPECT_EQ(training.keys(), (std::vector<Index>{7, 8, 9, 10}));
  }
}

TEST(EvictionPitfall, EvaluationChangesNoRowCountOrAge) {
  for (const Eviction eviction : {Eviction::least_recent, Eviction::least_frequent}) {
    Training training(world(), 2, {.limits = {.min_count = 2, .max_keys = 2, .eviction = eviction}}, Sgd());
    training.step({1, 1});
    training.step({2, 2, 2});
    const std::string before = training.store.digest();
    training.evaluate({3, 3, 3, 1, 1, 1});
    EXPECT_EQ(training.store.digest(), before);
    training.step({3});
    EXPECT_EQ(training.keys(), (std::vector<Index>{1, 2}));
    training.step({3});
    EXPECT_EQ(training.keys(), (std::vector<Index>{2, 3}));
  }
}

TEST(EvictionPitfall, AKeyThatComesBackIsANewKey) {
  const std::vector<DynamicOptions> ways{{.limits = {.max_keys = 1}},
                                         {.limits = {.ttl_steps = 1}, .storage = {"hybrid", 1}}};
  for (const Rule& rule : every_rule()) {
    for (const DynamicOptions& options : ways) {
      const auto row_after = [&](Index first_key) {
        Training training(world(), 3, options, rule);
        for (const Index key : {first_key, Index{2}, Index{2}, Index{1}, Index{1}}) training.step({key});
        return training.table.sparse_read(ids({1}));
      };
      expect_same(row_after(1), row_after(2));
    }
  }
}

TEST(Hybrid, RowsOnDiskGetTheSlotsOfALaterOptimizer) {
  const auto digest = [](const StorageOptions& storage) {
    Training training(world(), 4, {.storage = storage}, Sgd{0.1});
    for (int step = 0; step < 6; ++step) {
      if (step == 3) training.optimizer = Optimizer(training.store, Ftrl{0.1});
      training.step(crowded_keys(step % 3), step);
    }
    return training.store.digest();
  };
  EXPECT_EQ(digest({"hybrid", 2000}), digest({}));
}

TEST(Hybrid, AFullDiskIsAnErrorOnEveryRankThatLosesNoRow) {
  Training training(world(), 64, {.owner = world().size() - 1, .storage = {"hybrid", 1000}}, Sgd{0.1});
  training.step(crowded_keys(0));
  const Contents before = contents_of(training.table);
  {
    const FileSizeLimit full(10'000);
    expect_error({"'table' cannot grow", "`max_keys`", "`table_memory`"},
                 [&] { training.step(crowded_keys(1)); });
  }
  EXPECT_TRUE(contents_of(training.table) == before);
}

}  // namespace
}  // namespace shardgrad::test
