#include "shardgrad/apps/runs/run_folder.h"

#include <fstream>

#include "shardgrad/apps/run_options.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace detail;
namespace fs = std::filesystem;

struct OneSetting {
  std::optional<Index> dim;
  RunOptions run;

  static cli::SettingTable table(OneSetting& config) {
    cli::SettingTable rows;
    rows.section("", cli::Lifetime::network);
    rows.add("dim", &config.dim, "");
    return rows;
  }
};

void save(RunFolder& folder, const VariableStore& store, Index step, const SaveOptions& options, Index keep,
          Index spared) {
  folder.start_saving(store, step, options, keep, spared, {});
  folder.finish_saving(true);
}

class RunFolders : public testing::Test {
 protected:
  static VariableStore store_at(Index step) {
    const VariableStore store(world(), {.step = step});
    store.variable("weight", {1}, {.initializer = static_cast<double>(step)});
    return store;
  }

  static std::string text_of(const fs::path& path) {
    world().barrier();
    std::ifstream file(path);
    const std::string text{std::istreambuf_iterator<char>(file), {}};
    world().barrier();
    return text;
  }

  Scratch scratch_;
  RunPaths paths_{scratch_ / "run"};
};

TEST_F(RunFolders, ANewRunNeverTakesAFolderWithWorkInIt) {
  RunFolder(paths_.folder, false, world()).mark_unfinished("dim = 1\n");
  {
    RunFolder first(paths_.folder, false, world());
    save(first, store_at(3), 3, {}, 2, -1);
  }
  EXPECT_THAT([&] { RunFolder(paths_.folder, false, world()); },
              FailsWith<InputError>("already holds a run"));
  {
    RunFolder folder(paths_.folder, true, world());
    folder.finish(store_at(3), {}, "{}");
    folder.discard_checkpoint(3);
  }
  EXPECT_THAT([&] { RunFolder(paths_.folder, true, world()); },
              FailsWith<InputError>("without its checkpoints"));
}

TEST_F(RunFolders, TheNewestAndTheBestStayAndTheBestComesBack) {
  RunFolder folder(paths_.folder, false, world());
  for (const Index step : {1, 2, 3, 4, 5}) save(folder, store_at(step), step, {}, 2, 2);
  EXPECT_THAT(folder.checkpoints().steps(), testing::ElementsAre(2, 4, 5));
  const VariableStore store = store_at(5);
  folder.open_best(2, 5).value().restore(store);
  EXPECT_EQ(store.digest(), store_at(2).digest());

  folder.finish(store_at(4), {}, "{}");
  folder.discard_checkpoint(2);
  EXPECT_THAT([&] { folder.open_best(2, 5); }, FailsWith<InputError>("is lost", "may be worse"));
}

TEST_F(RunFolders, ResumingCutsTheLogBackAndRemovesTheSummary) {
  Index after_first = 0;
  {
    RunFolder folder(paths_.folder, false, world());
    folder.open_logs(0, 0, {});
    after_first = folder.log(1, {"first"});
    save(folder, store_at(1), 1, {}, 2, -1);
    folder.log(2, {"second"});
    folder.finish(store_at(2), {}, "{}");
  }
  EXPECT_EQ(text_of(paths_.summary()), "{}\n");
  RunFolder folder(paths_.folder, true, world());
  folder.mark_unfinished("");
  folder.open_logs(after_first, 1, {});
  folder.log(2, {"again"});
  EXPECT_EQ(text_of(paths_.metrics()), "first\nagain\n");
  EXPECT_FALSE(fs::exists(paths_.summary()));
}

TEST_F(RunFolders, AWithdrawnStartBindsOnlyOnRequest) {
  const auto earlier_start = [&](const OneSetting& given) {
    return RunFolder(paths_.folder, true, world())
        .earlier_start(SettingsOf<OneSetting>(given, OneSetting::table));
  };
  EXPECT_FALSE(earlier_start({}));
  const Record given = SettingsOf<OneSetting>({.dim = 4}, OneSetting::table).record_of_given(ModelKind::ctr);
  RunFolder(paths_.folder, false, world()).begin_anew(given);
  EXPECT_EQ(earlier_start({}).value().settings, given.settings);
  {
    RunFolder folder(paths_.folder, false, world());
    folder.begin_anew(given);
    folder.withdraw_if_new();
  }
  EXPECT_THAT([&] { earlier_start({}); }, FailsWith<InputError>("failed before its first step", "`dim`"));
  EXPECT_FALSE(earlier_start({.dim = 5}));
  EXPECT_TRUE(earlier_start({.run = {.accept_changes = true}}));
}

TEST_F(RunFolders, WithoutOutNothingIsLeft) {
  fs::path used;
  {
    RunFolder folder("", false, world());
    save(folder, store_at(1), 1, {}, 2, -1);
    used = folder.working_folder();
    EXPECT_TRUE(fs::exists(used / "step-1"));
    world().barrier();
  }
  world().barrier();
  EXPECT_FALSE(fs::exists(used));
}

}  // namespace
}  // namespace shardgrad::test
