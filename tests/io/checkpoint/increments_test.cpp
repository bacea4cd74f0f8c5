// Checkpoints that hold only the changed rows of a large table.

#include <fstream>
#include <set>
#include <thread>

#include "io/saving.h"
#include "shardgrad/io/checkpoint_series.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr Index kKeys = 10'000, kWidth = 256;

struct LargeTable {
  explicit LargeTable(const Communicator& ranks, const DynamicOptions& options = {})
      : store(ranks, {.threads = 2}), table(store.dynamic_variable("table", kWidth, options)) {}

  // The first rank alone has gradients, so that the rank count cannot matter.
  void train(Index first_key, Index count) {
    if (store.communicator().rank() != 0) count = 0;
    optimizer.apply({{table,
                      {counting({count}, static_cast<double>(first_key), DType::int64),
                       Tensor::full({count, kWidth}, 1.0 + static_cast<double>(store.step()))}}});
  }
  std::pair<std::string, std::vector<double>> state() const {
    return {store.digest(),
            numbers(table.read_slot(table.slot_names().at(0), counting({kKeys / 50}, 0, DType::int64)))};
  }

  VariableStore store;
  DynamicVariable table;
  Optimizer optimizer{store, Adagrad{}};
};

std::set<std::string> parts_in(const fs::path& folder) {
  const std::vector<std::string> names = names_in(folder);
  return {names.begin() + 1, names.end()};
}

// Saves, and returns the share of the checkpoint's bytes that are in new files.
double written_share(const CheckpointSeries& series, const VariableStore& store,
                     std::optional<Index> expendable = {}) {
  std::set<std::string> before;
  for (const Index step : series.steps()) before.merge(parts_in(series.path_of(step)));
  series.start_saving(store.step(), store, {}, {}, expendable);
  series.wait();
  double all = 0, written = 0;
  std::set<std::string> kept;
  for (const Index step : series.steps()) {
    for (const std::string& part : parts_in(series.path_of(step))) {
      EXPECT_TRUE(kept.insert(part).second) << "two checkpoints share " << part;
      const auto bytes =
          static_cast<double>(step == store.step() ? fs::file_size(series.path_of(step) / part) : 0);
      all += bytes;
      written += before.contains(part) ? 0 : bytes;
    }
  }
  store.communicator().barrier();
  return written / all;
}

TEST(Increments, HoldWhatHasChangedAndRestoreOntoOtherRanks) {
  const DynamicOptions on_disk{.storage = {.kind = "hybrid", .memory_bytes = 1 << 20}};
  for (const DynamicOptions& options : {DynamicOptions(), on_disk}) {
    const Scratch scratch;
    std::pair<std::string, std::vector<double>> expected;
    on_ranks(2, [&](const Communicator& ranks) {
      LargeTable large(ranks, options);
      const CheckpointSeries series(scratch / "run", ranks, 2);
      large.train(0, kKeys);
      for (Index save = 0; save < 6; ++save) {
        large.train(20 * save, 50);
        large.train(kKeys + 10 * save, 20);
        large.table.upsert(Tensor::of<Index>({5000 + save}), Tensor::full({1, kWidth}, 7));
        const double share = written_share(series, large.store);
        EXPECT_TRUE(save < 2 ? share == 1 : share < 0.03) << share << " in save " << save;
      }
      expected = large.state();
    });
    on_ranks(3, [&](const Communicator& ranks) {
      const LargeTable restored(ranks);
      const Checkpoint newest(scratch / "run/step-13", ranks);
      newest.verify();
      newest.restore(restored.store);
      const auto state = restored.state();
      EXPECT_TRUE(ranks.rank() > 0 || state == expected);
      EXPECT_EQ(newest.variables().front().shape[0], kKeys + 70);
    });
  }
}

TEST(Increments, ATableThatLostAKeyOrItsEarlierFilesIsWrittenWhole) {
  const Scratch scratch;
  on_ranks(2, [&](const Communicator& ranks) {
    LargeTable large(ranks);
    const CheckpointSeries series(scratch / "run", ranks, 1);
    large.train(0, kKeys);
    series.save(large.store);
    large.train(0, 10);
    large.table.erase(Tensor::of<Index>({77}));
    EXPECT_EQ(written_share(series, large.store), 1);
    large.train(0, 10);
    write_file(ranks, series.path_of(2) / *parts_in(series.path_of(2)).rbegin(), "cut");
    EXPECT_EQ(written_share(series, large.store), 1);
    large.train(0, 10);
    EXPECT_LT(written_share(series, large.store), 0.03);
    const LargeTable restored(ranks);
    EXPECT_TRUE(series.restore_newest(restored.store));
    EXPECT_EQ(restored.state(), large.state());
  });
}

TEST(Increments, BytesThatWereOverwrittenDoNotPassIntoTheNext) {
  const Scratch scratch;
  on_ranks(1, [&](const Communicator& ranks) {
    LargeTable large(ranks);
    const CheckpointSeries series(scratch / "run", ranks, 1);
    large.train(0, kKeys);
    series.save(large.store);
    const std::string whole = *parts_in(series.path_of(1)).begin();
    large.train(0, 10);
    EXPECT_LT(written_share(series, large.store), 0.03);
    // A file's time may be as coarse as a tick of the kernel.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::fstream(series.path_of(2) / whole).seekp(3'000'000) << "XXXXXXXX";
    large.train(0, 10);
    EXPECT_EQ(written_share(series, large.store), 1);
    EXPECT_NO_THROW(Checkpoint(series.path_of(3), ranks).verify());
  });
}

TEST(Increments, DamageToAllFilesOfTheNewestLeavesAnOlderOne) {
  const Scratch scratch;
  on_ranks(2, [&](const Communicator& ranks) {
    LargeTable large(ranks);
    const CheckpointSeries series(scratch / "run", ranks, 2);
    large.train(0, kKeys);
    series.save(large.store);
    const auto first = large.state();
    for (Index step = 2; step <= 4; ++step) {
      large.train(0, 10);
      EXPECT_EQ(written_share(series, large.store, step - 1) == 1, step == 2);
    }
    EXPECT_THAT(series.steps(), ElementsAre(1, 4));
    for (const std::string& part : parts_in(series.path_of(4)))
      write_file(ranks, series.path_of(4) / part, "lost");
    EXPECT_TRUE(series.restore_newest(large.store));
    EXPECT_EQ(large.state(), first);
  });
}

TEST(BackgroundSave, HoldsTheStoreAsItWasAndAppearsOnlyWhenPolled) {
  const Scratch scratch;
  LargeTable large(world());
  const CheckpointSeries series(scratch / "run", world());
  large.train(0, 100);
  const auto saved = large.state();
  series.start_saving(1, large.store);
  large.train(50, 100);
  EXPECT_FALSE(fs::exists(series.path_of(1)));
  while (!series.poll()) large.train(0, 1);
  Checkpoint(series.path_of(1), world()).restore(large.store);
  EXPECT_EQ(large.state(), saved);
}

}  // namespace
}  // namespace shardgrad::test
