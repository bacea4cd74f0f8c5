// Tables that are searched in a saved model's files, and rows in 8 bits.

#include "io/saving.h"
#include "shardgrad/dist/lookup.h"
#include "shardgrad/io/checkpoint/mapped_extent.h"

namespace shardgrad::test {
namespace {

namespace fs = std::filesystem;

// Too many values to be checked at once.
constexpr Index kManyKeys = 70'000, kRowWidth = 16;
const RestoreOptions kMapped{.training_state = false, .mapped = true};

struct Tables {
  explicit Tables(const Communicator& ranks = {}, int threads = 1)
      : store(ranks, {.threads = threads}),
        hashed(store.dynamic_variable("hashed", kRowWidth, {.default_row = Tensor::full({kRowWidth}, -1)})),
        sharded(store.variable("sharded", {100, kRowWidth}, {.partitioner = fixed_shards(threads + 2)})) {}

  // Row k holds the numbers from 16 k on.
  void save(const fs::path& folder, Index keys, bool quantize = false) const {
    const Index mine = store.communicator().rank() == 0 ? keys : 0;
    hashed.scatter_update({counting({mine}, 0, DType::int64), counting({mine, kRowWidth})});
    sharded.assign(counting({100, kRowWidth}, -800));
    save_checkpoint(store, folder, {.training_state = false, .quantize = quantize});
  }
  Tensor all_rows(Index keys) const { return hashed.sparse_read(counting({keys}, 0, DType::int64)); }

  VariableStore store;
  DynamicVariable hashed;
  Variable sharded;
};

fs::path only_part(const fs::path& folder) { return folder / names_in(folder).at(1); }

TEST(Mapped, FindsEveryKeyAndNoOtherOnAnyRanks) {
  for (const Index keys : {Index{0}, Index{3}, kManyKeys}) {
    const Scratch scratch;
    std::string digest;
    on_ranks(3, [&](const Communicator& ranks) {
      const Tables saved(ranks);
      saved.save(scratch / "model", keys);
      digest = saved.store.digest();
    });
    for (const int count : {1, 2}) {
      on_ranks(count, [&](const Communicator& ranks) {
        const Tables tables(ranks, count);
        Checkpoint(scratch / "model", ranks).restore(tables.store, kMapped);
        std::vector<double> expected = numbers(counting({keys, kRowWidth}));
        expected.resize((keys + 5000) * kRowWidth, -1);
        const DynamicVariable::Found found = tables.hashed.lookup(counting({keys + 5000}, 0, DType::int64));
        EXPECT_TRUE(numbers(found.values) == expected);
        EXPECT_EQ(std::ranges::find(found.exists, false) - found.exists.begin(), keys);
        EXPECT_EQ(std::count(found.exists.begin(), found.exists.end(), true), keys);
        EXPECT_EQ(numbers(tables.sharded.sparse_read(counting({100}, 0, DType::int64))),
                  numbers(counting({100, kRowWidth}, -800)));
        EXPECT_EQ(tables.hashed.size(), keys);
        EXPECT_EQ(tables.store.digest(), digest);
      });
    }
  }
}

TEST(Mapped, RefusesToBeWritten) {
  const Scratch scratch;
  on_ranks(1, [&](const Communicator& /*ranks*/) {
    Tables().save(scratch / "model", 3);
    const Tables tables;
    Checkpoint(scratch / "model").restore(tables.store, kMapped);
    const Tensor key = Tensor::of<Index>({1});
    EXPECT_THAT([&] { tables.hashed.scatter_add({key, Tensor::zeros({1, kRowWidth})}); },
                FailsWith("is mapped"));
    EXPECT_THAT([&] { tables.hashed.erase(key); }, FailsWith("is mapped"));
    EXPECT_THAT([&] { embedding_lookup(tables.hashed, key); }, FailsWith("inference mode"));
    EXPECT_THAT([&] { tables.sharded.to_tensor(); }, FailsWith("is mapped"));
  });
}

TEST(Mapped, DamageIsFoundBeforeAndAfterARowWasRead) {
  const Scratch scratch;
  on_ranks(1, [&](const Communicator& ranks) {
    Tables().save(scratch / "model", kManyKeys);
    const fs::path part = only_part(scratch / "model");
    const std::string sound = read_file(part);
    const Tables tables;
    Checkpoint(scratch / "model").restore(tables.store, kMapped);
    const auto overwrite = [&](const std::string& bytes) {
      const auto before = fs::last_write_time(part);
      write_file(ranks, part, bytes);
      fs::last_write_time(part, before + std::chrono::seconds(1));
    };
    // Among the values, and among the keys.
    for (const std::size_t place : {sound.size() / 2, sound.size() * 19 / 20}) {
      std::string damaged = sound;
      damaged[place] ^= 1;
      overwrite(damaged);
      EXPECT_THAT([&] { tables.all_rows(kManyKeys); },
                  FailsWith<DamagedCheckpoint>(part.string(), "checksum"));
      overwrite(sound.substr(0, place));
      EXPECT_THAT([&] { tables.all_rows(1); }, FailsWith<DamagedCheckpoint>("overwritten while in use"));
      overwrite(sound);
      EXPECT_TRUE(numbers(tables.all_rows(kManyKeys)) == numbers(counting({kManyKeys, kRowWidth})));
    }
    fs::remove_all(scratch / "model");
    EXPECT_EQ(numbers(tables.all_rows(1)), numbers(counting({kRowWidth})));
  });
}

TEST(Mapped, AFileThatIsCutDuringAReadGivesAnError) {
  const Scratch scratch;
  on_ranks(1, [&](const Communicator& /*ranks*/) {
    Tables().save(scratch / "model", kManyKeys);
    const detail::PartEntry part =
        detail::Manifest::from_json(detail::read_manifest(scratch / "model")).parts[0];
    const std::string path = only_part(scratch / "model"), dataset = "/variables/hashed/values";
    const detail::MappedFile file{detail::File::open(path), path, part.size};
    const detail::MappedExtent values(file.file, path, part, dataset);
    detail::catch_mapping_faults();
    std::byte read{1};
    const auto cut_and_read = [&](std::span<const detail::FileState> states) {
      const std::byte* checked = values.at(1 << 20, 1, states[0]);
      fs::resize_file(path, 0);
      read = *checked;
    };
    EXPECT_THAT([&] { detail::read_mapped({&file, 1}, cut_and_read); },
                FailsWith<DamagedCheckpoint>("overwritten"));
    EXPECT_EQ(read, std::byte{0});
  });
}

TEST(Quantized, ValuesAreWithinHalfALevelWhetherMappedOrLoaded) {
  const Scratch scratch;
  on_ranks(2, [&](const Communicator& ranks) {
    Tables(ranks).save(scratch / "model", 1000, true);
    const Checkpoint model(scratch / "model", ranks);
    EXPECT_EQ(model.variables()[0].bytes, 1000 * (8 + kRowWidth + 4));
    const Tables mapped(ranks), loaded(ranks);
    model.restore(mapped.store, kMapped);
    model.restore(loaded.store, {.training_state = false});
    EXPECT_EQ(mapped.store.digest(), loaded.store.digest());
    Index inexact = 0;
    for (Index exact = 0; const double value : numbers(mapped.all_rows(1000))) {
      const auto largest = static_cast<double>(exact | (kRowWidth - 1));
      ASSERT_NEAR(value, static_cast<double>(exact), 0.501 * largest / 127);
      inexact += value != static_cast<double>(exact++) ? 1 : 0;
    }
    EXPECT_GT(inexact, 1000);
    EXPECT_NEAR(numbers(loaded.sharded)[1], -799, 0.501 * 800 / 127);
  });
}

}  // namespace
}  // namespace shardgrad::test
