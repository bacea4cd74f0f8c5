// What the author of a model gets beside the trainer: hooks, the reader, and a predictor.
#include <atomic>
#include <thread>

#include "shardgrad/apps/ctr/id_counts.h"
#include "shardgrad/apps/ctr/id_statistics.h"
#include "shardgrad/apps/ctr/piecewise_linear.h"
#include "shardgrad/apps/ctr/predictor.h"
#include "shardgrad/apps/ctr/reader.h"
#include "shardgrad/apps/ctr/train.h"
#include "shardgrad/dist/running_state.h"
#include "shardgrad/optim/rules.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace ctr;

Dataset shop_rows() {
  const Random random(1);
  std::vector<Index> label;
  std::vector<std::string> item;
  std::vector<std::vector<float>> photo;
  for (Index row = 0; row < 1500; ++row) {
    const auto number = random.below(20, row);
    label.push_back(random.below(20, row, 1) < number ? 1 : 0);
    item.push_back(fmt::format("i{}", number));
    photo.push_back({static_cast<float>(row % 3), 1});
  }
  return Dataset::columns({{"label", label}, {"item", item}, {"photo", photo}});
}

TrainConfig short_run(const std::string& out = "") {
  TrainConfig config;
  config.training.steps = 30;
  config.training.block_size = 16;
  config.training.optimizer = RuleName::adam;
  config.training.lr = 0.02;
  config.run.out = out;
  return config;
}

// What the next model that is made returns from `trainer_hooks`.
std::function<TrainerHooks(const Dense& head)> next_hooks;

struct Hooked {
  Embedding vectors;
  BatchNorm norm;
  Dense head;

  Hooked(const Scope& vars, const Schema& schema)
      : vectors(vars / "embedding", schema.categorical()),
        norm(vars / "norm", vectors.width() + 2),
        head(vars / "head", vectors.width() + 2, 1) {}

  Outputs operator()(const Block& x) const {
    const Var logit = head(dropout(norm(concat({vectors.flat(x), x.numeric("photo")}, 1)), 0.1));
    return {{"click", logit}, {"twice", 2 * logit}};
  }

  TrainerHooks trainer_hooks() const { return next_hooks ? next_hooks(head) : TrainerHooks(); }
};

class OwnModel : public testing::Test {
 protected:
  void TearDown() override { next_hooks = nullptr; }

  Summary trained(const TrainConfig& config) { return train<Hooked>(config, {data_}, silent_, world()); }

  Dataset data_ = shop_rows();
  Observer silent_;
  Scratch scratch_;
};

TEST_F(OwnModel, ALoopOnTheReaderHasTheTrainersBits) {
  const VariableStore store(world());
  Reader reader(store, data_, short_run());
  const Hooked model(store, reader.schema());
  Optimizer optimizer(store, Adam{0.02});
  BlockStep step(store);
  while (store.step() < 30)
    step.train(reader.batch(step), optimizer,
               [&](const Block& x) { return sigmoid_cross_entropy(model(x)[0].value, x.labels()); });
  EXPECT_EQ(store.digest(), trained(short_run()).model_digest);
  EXPECT_EQ(store.digest(), train<Hooked>(short_run(), {data_}, silent_).model_digest);

  save_checkpoint(store, scratch_ / "loop", {.metadata = reader.metadata()});
  EXPECT_GT(Predictor::of<Hooked>(scratch_ / "loop").score({"item", "photo"}, {{"i19", "0 1"}})[0], 0.6);
  TrainConfig other = short_run();
  other.training.seed = 5;
  const Metadata saved = reader.metadata();
  EXPECT_THAT([&] { Reader(VariableStore(world()), data_, other, saved); }, FailsWith<InputError>("seed"));
}

TEST_F(OwnModel, ThePredictorGivesAllOutputsToSeveralThreadsAtOnce) {
  trained(short_run(scratch_ / "run"));
  const Predictor predictor = Predictor::of<Hooked>(scratch_ / "run");
  EXPECT_THAT(predictor.outputs(), testing::ElementsAre("click", "twice"));
  std::vector<std::vector<std::string>> rows;
  for (int i = 0; i < 25; ++i) rows.push_back({fmt::format("i{}", i), fmt::format("[{}, 1]", i % 3)});
  const std::vector<float> together = predictor.score({"item", "photo"}, rows);
  ASSERT_EQ(together.size(), 50);
  EXPECT_NEAR(together[0], 1 / (1 + std::exp(-together[1] / 2)), 1e-6);
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int i = caller; i < 1000; ++i) {
        const std::vector<std::string>& row = rows[i % 25];
        const std::vector<float> alone = i % 7 == 0 ? predictor.score({"photo", "item"}, {{row[1], row[0]}})
                                                    : predictor.score({"item", "photo"}, {row});
        wrong += alone == std::vector{together[i % 25 * 2], together[i % 25 * 2 + 1]} ? 0 : 1;
      }
    });
  }
  callers.clear();
  EXPECT_EQ(wrong, 0);
  EXPECT_THAT([&] { Predictor(scratch_ / "run"); }, FailsWith<InputError>("alone knows its network"));
}

TEST_F(OwnModel, EarlyStoppingFollowsAMetricOfItsOwn) {
  std::vector<Index> validated;
  Index steps_seen = 0;
  next_hooks = [&](const Dense& /*head*/) {
    const auto distance = [&](const ScoredExamples& rows) {
      return static_cast<double>(std::abs(steps_seen - 15) + std::ssize(rows.scores));
    };
    return TrainerHooks{.metrics = {{"distance", distance, CustomMetric::Better::lower}},
                        .after_step = [&](Index step, const StepResult& /*result*/) { steps_seen = step; },
                        .after_validation = [&](const Progress& now) { validated.push_back(now.step); }};
  };
  TrainConfig config = short_run();
  config.training.steps.reset();
  config.validation = {.eval_every = 5, .patience = 2, .stop_on = "distance", .no_refit = true};
  const Summary summary = trained(config);
  EXPECT_EQ(summary.best_step, 15);
  EXPECT_THAT(validated, testing::ElementsAre(5, 10, 15, 20, 25));
  EXPECT_THAT(summary.evaluation.front().own_metrics,
              testing::ElementsAre(testing::Pair("distance", 10 + 150)));
  config.validation.stop_on = "distanse";
  EXPECT_THAT([&] { trained(config); }, FailsWith<InputError>("stop_on", "Did you mean 'distance'"));
}

TEST_F(OwnModel, ItsRuleAndPenaltyMoveTheWeightsAsStated) {
  std::vector<double> biases;
  const auto bias_after_one_step = [&](double weight, const TrainConfig& config) {
    next_hooks = [&, weight](const Dense& head) {
      return TrainerHooks{.rules = {{named("head/bias"), Sgd{0.5}}},
                          .penalty = [weight, head] { return weight * sum(*head.bias()); },
                          .after_step =
                              [&, head](Index /*step*/, const StepResult& /*result*/) {
                                biases.push_back(head.bias()->to_tensor().item());
                              }};
    };
    biases.clear();
    trained(config);
    return biases.front();
  };
  TrainConfig config = short_run();
  const double plain = bias_after_one_step(0, config);
  EXPECT_NEAR(bias_after_one_step(0.2, config), plain - 0.1, 1e-6);
  config.training.lr_for = std::vector<NamedValue<double>>{{"head/b*", 0.25}};
  EXPECT_NEAR(bias_after_one_step(0, config), plain / 2, 1e-7);
}

TEST_F(OwnModel, PiecesRiseInTurnAndCountsFollowTheData) {
  std::vector<Index> label;
  std::vector<double> price;
  std::vector<std::string> item;
  for (Index row = 0; row < 1000; ++row) {
    label.push_back(row % 2);
    price.push_back(row == 1 ? NAN : 0.5 + static_cast<double>(row));
    item.push_back(row % 10 == 0 ? "common" : fmt::format("i{}", row / 10));
  }
  TrainConfig config;
  config.training.batch_size = 1000;
  config.training.block_size = 1000;
  const VariableStore store;
  const Dataset data = Dataset::columns({{"label", label}, {"price", price}, {"item", item}});
  const Reader reader(store, data, config);
  const PiecewiseLinear pieces(reader.schema(), 4);
  const IdCounts counts(store, reader.schema().fields({"item"}));
  ASSERT_EQ(pieces.width(), 5);
  BlockStep step(store);
  std::vector<float> inputs, logs;
  reader.scan(step, data, [&](const PreparedBatch<Block>& batch) {
    for (const Block& block : batch.blocks()) {
      if (block.size() == 0) continue;
      std::ranges::copy(pieces(block).to_vector<float>(), std::back_inserter(inputs));
      std::ranges::copy(counts(block).to_vector<float>(), std::back_inserter(logs));
    }
  });
  const auto of_row = [&](Index row) { return std::vector(&inputs[5 * row + 1], &inputs[5 * row] + 5); };
  const auto within = testing::FloatNear(0, 0.49);
  EXPECT_THAT(of_row(0), testing::ElementsAre(-0.5, -0.5, -0.5, 0));
  EXPECT_THAT(of_row(350), testing::ElementsAre(within, -0.5, -0.5, 0));
  EXPECT_THAT(of_row(999), testing::ElementsAre(0.5, 0.5, within, 0));
  EXPECT_EQ(of_row(1).back(), 1);
  EXPECT_NEAR(logs[0], (std::log(102) - 3) / 5, 1e-6);
  EXPECT_NEAR(logs[1], (std::log(11) - 3) / 5, 1e-6);
}

TEST_F(OwnModel, StatisticsShowOtherRowsInTrainingAndAllInScoring) {
  std::vector<Index> label;
  std::vector<std::string> item;
  for (Index row = 0; row < 400; ++row) {
    label.push_back(row < 100 ? 1 : 0);
    item.push_back(fmt::format("i{}", row));
  }
  const VariableStore store;
  const Dataset data = Dataset::columns({{"label", label}, {"item", item}});
  Reader reader(store, data, {});
  const IdStatistics statistics(store, reader.schema().fields({"item"}));
  const Dense head(store / "head", statistics.width(), 1);
  Optimizer optimizer(store, Sgd{0.1});
  BlockStep step(store);
  step.train(reader.batch(step), optimizer, [&](const Block& x) {
    const std::vector<float> inputs = statistics(x).to_vector<float>();
    for (Index e = 0; e < x.size(); ++e) EXPECT_EQ(inputs[e * statistics.width() + 1], 0);
    return head(statistics(x));
  });
  std::vector<float> scored;
  reader.scan(step, data, [&](const PreparedBatch<Block>& batch) {
    const auto blocks =
        step.evaluate(batch, [&](const Block& x) { return statistics(x).to_vector<float>(); });
    if (scored.empty()) scored = blocks.front();
  });
  ASSERT_GE(scored.size(), 2);
  // One positive row, and three of the usual rate.
  const double usual = 100.5 / 401, rate = (1 + 3 * usual) / 4;
  EXPECT_NEAR(scored[0], std::log(rate / (1 - rate) / usual * (1 - usual)) / 2, 1e-5);
  EXPECT_NEAR(scored[1], std::log(2) / 4, 1e-5);
}

// Its output is not finite for a photo that training never shows.
struct Dividing {
  Dense head;

  Dividing(const Scope& vars, const Schema& /*schema*/) : head(vars, 2, 1) {}

  Var operator()(const Block& x) const {
    return head(x.numeric("photo")) + log(clamp(100 - sum(x.numeric("photo"), {1}, true), 0, 1));
  }
};

TEST_F(OwnModel, ThePredictorRefusesAScoreThatIsNotFinite) {
  train<Dividing>(short_run(scratch_ / "run"), {data_}, silent_, world());
  const Predictor predictor = Predictor::of<Dividing>(scratch_ / "run");
  EXPECT_THAT([&] { predictor.score({"item", "photo"}, {{"i1", "1 1"}, {"i1", "1e9 1"}}); },
              FailsWith<Error>("not finite"));
  EXPECT_EQ(predictor.score({"item", "photo"}, {{"i1", "1 1"}}).size(), 1);
}

struct WithTakenFlag {
  struct Options {
    double share = 0.5;
    void add_flags(Flags& flags) { flags.add("share", share, "of the logit"); }
  };

  Embedding weights;
  double share;

  WithTakenFlag(const Scope& vars, const Schema& schema, const Options& options)
      : weights(vars, schema.categorical(), {.dim = 1}), share(options.share) {}

  Var operator()(const Block& x) const { return share * weights.sum(x); }
};

TEST_F(OwnModel, ItsFlagMayNotHaveTheNameOfABuiltInOne) {
  EXPECT_THAT([&] { train<WithTakenFlag>(short_run(), {data_}, silent_, world()); },
              FailsWith<Error>("--share exists already", "--own-share"));
}

}  // namespace
}  // namespace shardgrad::test
