#include <unistd.h>

#include <cstring>

#include "io/saving.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/checkpoint_series.h"
#include "shardgrad/optim/optimizer.h"

// The linker sends the library's calls here; see CMakeLists.txt.
ssize_t real_pwrite(int, const void*, size_t, off_t) asm("__real_pwrite");
ssize_t real_pread(int, void*, size_t, off_t) asm("__real_pread");
int real_fsync(int) asm("__real_fsync");
ssize_t watched_pwrite(int file, const void* data, size_t size, off_t offset) asm("__wrap_pwrite");
ssize_t watched_pread(int file, void* data, size_t size, off_t offset) asm("__wrap_pread");
int watched_fsync(int file) asm("__wrap_fsync");

namespace {

namespace fs = std::filesystem;

struct Disk {
  long calls_until_full = -1;  // writes and syncs; negative for never
  long bytes_read = 0;
  long reads = 0;
  std::vector<fs::path> synced;

  bool is_full() {
    if (calls_until_full > 0) return --calls_until_full, false;
    errno = ENOSPC;
    return calls_until_full == 0;
  }
} disk;

}  // namespace

ssize_t watched_pwrite(int file, const void* data, size_t size, off_t offset) {
  return disk.is_full() ? -1 : real_pwrite(file, data, size, offset);
}
ssize_t watched_pread(int file, void* data, size_t size, off_t offset) {
  disk.bytes_read += static_cast<long>(size);
  ++disk.reads;
  return real_pread(file, data, size, offset);
}
int watched_fsync(int file) {
  disk.synced.push_back(fs::read_symlink("/proc/self/fd/" + std::to_string(file)));
  return disk.is_full() ? -1 : real_fsync(file);
}

namespace shardgrad::test {
namespace {

using testing::ElementsAre;

VariableStore store_of(const Communicator& ranks, double value, Index rows = 12) {
  const VariableStore store(ranks);
  store.variable("w", {rows, 4}, {.initializer = value, .partitioner = fixed_shards(ranks.size())});
  return store;
}

std::string saved_digest(const fs::path& folder, const Communicator& ranks) {
  const VariableStore store = store_of(ranks, 0);
  Checkpoint(folder, ranks).restore(store);
  return store.digest();
}

TEST(Damage, ADiskThatFillsAtAnyWriteLeavesAWholeCheckpoint) {
  const Scratch scratch;
  on_ranks(2, [&](const Communicator& ranks) {
    const VariableStore older = store_of(ranks, 1), newer = store_of(ranks, 2);
    for (const int victim : {0, 1}) {
      save_checkpoint(older, scratch / "saved");
      long calls = 0;
      for (bool failed = true; failed; ++calls) {
        disk.calls_until_full = ranks.rank() == victim ? calls : -1;
        try {
          save_checkpoint(newer, scratch / "saved");
          failed = false;
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), testing::HasSubstr("No space left on device"));
        }
        disk.calls_until_full = -1;
        const std::string found = saved_digest(scratch / "saved", ranks);
        // The last sync comes after the rename.
        EXPECT_THAT(found, testing::AnyOf(newer.digest(), failed ? older.digest() : ""));
        if (ranks.rank() == 0) {
          EXPECT_THAT(names_in(scratch / "."), ElementsAre("saved"));
        }
      }
      EXPECT_GE(calls, 4);
    }
  });
}

TEST(Damage, AWriteThatFailsInsideHdf5IsAnErrorOnEveryRank) {
  const Scratch scratch;
  on_ranks(3, [&](const Communicator& ranks) {
    const VariableStore older = store_of(ranks, 1);
    save_checkpoint(older, scratch / "saved");
    std::optional<FileSizeLimit> full;
    if (ranks.rank() != 1) full.emplace(20'000);
    EXPECT_THAT([&] { save_checkpoint(store_of(ranks, 2, 9000), scratch / "saved"); },
                FailsWith("part-00000", "File too large"));
    EXPECT_THAT(
        [&] {
          save_checkpoint(store_of(ranks, 2), scratch / "saved",
                          {.metadata = {{"", std::string(50'000, 'x')}}});
        },
        FailsWith("manifest.h5", "File too large"));
    full.reset();
    EXPECT_EQ(saved_digest(scratch / "saved", ranks), older.digest());
    save_checkpoint(store_of(ranks, 3), scratch / "saved");
    EXPECT_EQ(saved_digest(scratch / "saved", ranks), store_of(ranks, 3).digest());
  });
}

TEST(Damage, EverythingIsSyncedUnderTheTemporaryName) {
  const Scratch scratch;
  on_ranks(1, [&](const Communicator& ranks) {
    disk.synced.clear();
    save_checkpoint(store_of(ranks, 1), scratch / "saved");
    const fs::path parent = fs::canonical(scratch / "."), unfinished = disk.synced.at(2);
    EXPECT_THAT(unfinished.filename().string(), testing::StartsWith(".saved.unfinished"));
    EXPECT_THAT(disk.synced, ElementsAre(unfinished / names_in(scratch / "saved").at(1),
                                         unfinished / "manifest.h5", unfinished, parent));
  });
}

TEST(Damage, AFlippedBitAnywhereIsFoundAndNamesItsFile) {
  const Scratch scratch;
  // Each rank takes its own copy and its own share of the bytes.
  const fs::path folder = scratch / std::to_string(world().rank());
  save_checkpoint(store_of({}, 1), folder);
  for (const std::string& name : names_in(folder)) {
    const std::string sound = read_file(folder / name);
    std::fstream file(folder / name, std::ios::in | std::ios::out | std::ios::binary);
    for (std::size_t at = world().rank(); at < sound.size(); at += world().size()) {
      file.seekp(at).put(static_cast<char>(sound[at] ^ 1 << at % 8)).flush();
      EXPECT_THAT([&] { Checkpoint(folder).verify(); }, FailsWith<DamagedCheckpoint>(name)) << at;
      file.seekp(at).put(sound[at]).flush();
    }
  }
}

TEST(Damage, ACutForeignOrMissingPartIsNamedOnEveryRank) {
  const Scratch scratch;
  on_ranks(3, [&](const Communicator& ranks) {
    save_checkpoint(store_of(ranks, 1), scratch / "saved");
    save_checkpoint(store_of(ranks, 1), scratch / "twin");
    const fs::path part = scratch / "saved" / names_in(scratch / "saved").back();
    const std::string sound = read_file(part),
                      foreign = read_file(scratch / "twin" / names_in(scratch / "twin").back());
    const auto open = [&] { Checkpoint(scratch / "saved", ranks).step(); };
    write_file(ranks, part, sound.substr(0, sound.size() - 1));
    EXPECT_THAT(open, FailsWith<DamagedCheckpoint>(part.string(), std::to_string(sound.size())));
    write_file(ranks, part, foreign);
    EXPECT_THAT(open, FailsWith<DamagedCheckpoint>(part.string(), "another checkpoint"));
    if (ranks.rank() == 0) fs::remove(part);
    EXPECT_THAT(open, FailsWith<DamagedCheckpoint>(part.string(), "missing"));
  });
}

TEST(Damage, ADamagedCheckpointDoesNotCountAmongThoseKept) {
  const Scratch scratch;
  const VariableStore store = store_of(world(), 1);
  Optimizer optimizer(store, Sgd{});
  CheckpointSeries series(scratch / "run", world(), 2);
  const auto save_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) optimizer.apply(std::vector<SparseGradient>());
    series.save(store);
  };
  save_after(1);
  save_after(2);
  write_file(world(), series.path_of(3) / "manifest.h5", "");
  std::string warning;
  const WarningHandler usual = set_warning_handler([&](std::string_view text) { warning = text; });
  series.restore_newest(store);
  set_warning_handler(usual);
  EXPECT_THAT(warning, testing::ContainsRegex("step-3/manifest.h5.*falling back to step 1"));
  save_after(1);
  EXPECT_THAT(series.steps(), ElementsAre(1, 2, 3));
  save_after(2);
  EXPECT_THAT(series.steps(), ElementsAre(2, 4));
}

TEST(Damage, AFolderOfOtherFilesIsNeverReplaced) {
  const Scratch scratch;
  write_file(world(), scratch / "thesis.tex", "mine");
  EXPECT_THAT([&] { save_checkpoint(store_of(world(), 1), scratch / "."); },
              FailsWith<InputError>("not replaced"));
  EXPECT_EQ(read_file(scratch / "thesis.tex"), "mine");
}

TEST(Checkpoint, ARankReadsOnlyItsShare) {
  constexpr Index kRows = 1 << 20, kKeys = 1 << 14, kMegabyte = 1 << 20;
  const Scratch scratch;
  on_ranks(1, [&](const Communicator& ranks) {
    const VariableStore store = store_of(ranks, 1, kRows);
    store.dynamic_variable("keyed", 256)
        .upsert(counting({kKeys}, 0, DType::int64), Tensor::zeros({kKeys, 256}));
    save_checkpoint(store, scratch / "saved");
  });
  const Checkpoint saved(scratch / "saved", world());
  for (const std::string name : {"w", "keyed"}) {
    disk.bytes_read = 0;
    saved.load(VariableStore(world()), name);
    EXPECT_NEAR(disk.bytes_read, 16.0 * kMegabyte / world().size() + kMegabyte, 1.5 * kMegabyte) << name;
  }
}

TEST(Saving, ReadsColdRowsInLargePiecesEvenWithoutRoomToSortThem) {
  const Scratch folder;
  if (world().rank() != 0) return;
  // 26 MB of cold rows, which is more than is sorted in memory.
  constexpr Index kKeys = 50'000, kDim = 128;
  const auto filled = [](const StorageOptions& storage) {
    const VariableStore store;
    const DynamicVariable table = store.dynamic_variable("table", kDim, {.storage = storage});
    for (Index first = 0; first < kKeys; first += 1000)
      embedding_lookup(table, detail::consecutive_ids(first, 1000));
    return store;
  };
  const VariableStore hybrid = filled({"hybrid", 1 << 20});
  const std::string expected = filled({}).digest();
  const auto digest_of = [](const fs::path& saved) {
    const VariableStore store;
    Checkpoint(saved).load(store, "table");
    return store.digest();
  };

  disk.reads = 0;
  EXPECT_EQ(hybrid.digest(), expected);
  save_checkpoint(hybrid, folder / "sorted");
  EXPECT_LT(disk.reads, kKeys / 100);
  EXPECT_EQ(digest_of(folder / "sorted"), expected);

  std::vector<Index> keys;
  disk.calls_until_full = 0;
  DynamicVariable(hybrid.get("table")).export_rows([&](const IndexedSlices& piece) {
    EXPECT_EQ(piece.values.size(), piece.indices.size() * kDim);
    std::ranges::copy(piece.indices.span<Index>(), std::back_inserter(keys));
  });
  disk.calls_until_full = -1;
  std::ranges::sort(keys);
  EXPECT_TRUE(keys == detail::consecutive_ids(0, kKeys).to_vector<Index>());
}

TEST(Reading, GoesOnWhileTheFolderIsReplaced) {
  const Scratch folder;
  save_checkpoint(store_of(world(), 1), folder / "model");
  const Checkpoint opened(folder / "model", world());
  save_checkpoint(store_of(world(), 2), folder / "model");
  const VariableStore store = store_of(world(), 0);
  opened.verify();
  opened.restore(store);
  EXPECT_EQ(store.digest(), store_of(world(), 1).digest());
}

}  // namespace
}  // namespace shardgrad::test
