#include "shardgrad/apps/runs/setting_history.h"

#include "shardgrad/apps/run_options.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace detail;
using cli::Lifetime;
using testing::ElementsAre;

struct Recipe {
  std::optional<std::string> label, train;
  std::optional<Index> dim, seed, epochs, steps, share;
  std::optional<double> lr, dense_lr;
  RunOptions run;
};

cli::SettingTable table_of(Recipe& recipe) {
  cli::SettingTable table;
  table.section("", Lifetime::columns);
  table.add("label", &recipe.label, "");
  table.section("", Lifetime::network);
  table.add("dim", &recipe.dim, "");
  table.add("share", &recipe.share, "").is_own = true;
  table.section("", Lifetime::order);
  table.add("seed", &recipe.seed, "");
  table.section("", Lifetime::run);
  table.add("lr", &recipe.lr, "");
  table.add("dense-lr", &recipe.dense_lr, "").follows({"lr"});
  table.section("", Lifetime::input);
  table.add("train", &recipe.train, "");
  table.section("", Lifetime::process);
  table.add("epochs", &recipe.epochs, "").instead_of("steps");
  table.add("steps", &recipe.steps, "").instead_of("epochs");
  return table;
}

Record saved_run() {
  SettingsOf<Recipe> settings(
      {.label = "Click", .train = "a.csv", .dim = 8, .seed = 1, .epochs = 2, .share = 3, .lr = 0.5},
      table_of);
  settings.derive([&] { settings.config.dense_lr = 0.01; });
  return settings.record(ModelKind::ctr);
}

Recipe inherited(Recipe given, Inheritance kind, const Record& saved = saved_run()) {
  SettingsOf<Recipe> settings(std::move(given), table_of);
  settings.inherit(saved, kind);
  return settings.config;
}

TEST(InheritedSettings, EachWayTakesItsOwnPart) {
  const auto taken = [](Inheritance kind) {
    Recipe recipe = inherited({}, kind);
    return table_of(recipe).chosen();
  };
  EXPECT_THAT(taken(Inheritance::resume),
              ElementsAre("dense-lr", "dim", "epochs", "label", "lr", "seed", "share", "train"));
  EXPECT_EQ(taken(Inheritance::restart), taken(Inheritance::resume));
  EXPECT_THAT(taken(Inheritance::continuation),
              ElementsAre("dense-lr", "dim", "epochs", "label", "lr", "seed", "share"));
  EXPECT_THAT(taken(Inheritance::warm_start), ElementsAre("dim", "share"));
  EXPECT_THAT(taken(Inheritance::prediction), ElementsAre("dim", "label", "share"));
}

TEST(InheritedSettings, AChangeIsRefusedAcceptedOrFree) {
  const RunOptions accepting{.accept_changes = true};
  EXPECT_THAT([&] { inherited({.seed = 2, .run = accepting}, Inheritance::resume); },
              FailsWith<InputError>("`seed` is 2 now, but was 1", "warm_start"));
  EXPECT_THAT([&] { inherited({.dim = 4}, Inheritance::continuation); },
              FailsWith<InputError>("to be continued"));
  EXPECT_THAT([&] { inherited({.lr = 0.1}, Inheritance::resume); }, FailsWith<InputError>("accept_changes"));
  EXPECT_EQ(inherited({.seed = 2, .run = accepting}, Inheritance::restart).seed, 2);
  EXPECT_EQ(inherited({.seed = 2}, Inheritance::continuation).seed, 2);
  EXPECT_EQ(inherited({.label = "CLICK", .train = "b.csv"}, Inheritance::resume).train, "b.csv");

  SettingsOf<Recipe> settings({.lr = 0.1, .run = accepting}, table_of);
  EXPECT_THAT(settings.inherit(saved_run(), Inheritance::resume), ElementsAre("lr from 0.5 to 0.1"));
}

TEST(InheritedSettings, ADerivedValueLastsUntilWhatItCameFromChanges) {
  EXPECT_EQ(inherited({.lr = 0.5}, Inheritance::resume).dense_lr, 0.01);
  EXPECT_EQ(inherited({.lr = 0.1, .run = {.accept_changes = true}}, Inheritance::resume).dense_lr,
            std::nullopt);
  EXPECT_EQ(inherited({.lr = 0.1}, Inheritance::continuation).dense_lr, std::nullopt);

  SettingsOf<Recipe> settings({}, table_of);
  settings.inherit(saved_run(), Inheritance::resume);
  EXPECT_THAT(settings.record(ModelKind::ctr).derived, ElementsAre("dense-lr"));
}

TEST(InheritedSettings, StepsTakeThePlaceOfEpochs) {
  EXPECT_EQ(inherited({.steps = 5}, Inheritance::resume).epochs, std::nullopt);
}

TEST(InheritedSettings, AModelsOwnAreKeptApartAndAnUnknownOneIsAnError) {
  Record saved = saved_run();
  EXPECT_EQ(saved.own_settings, (cli::SettingValues{{"share", {"3"}}}));
  saved.settings["share"] = {"4"};
  EXPECT_THAT([&] { inherited({}, Inheritance::prediction, saved); }, FailsWith<InputError>("'share'"));
  EXPECT_EQ(inherited({}, Inheritance::warm_start, saved).share, 3);
}

}  // namespace
}  // namespace shardgrad::test
