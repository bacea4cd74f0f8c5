#include "shardgrad/core/rows/row_store.h"

#include <cstring>
#include <map>

#include "core/checks.h"
#include "shardgrad/core/rows/count_sketch.h"
#include "shardgrad/core/rows/deduplicator.h"

namespace shardgrad::test {
namespace {

using detail::KeyIndex;
using detail::RowStore;
using Rows = std::map<std::uint64_t, std::uint32_t>;

TEST(Scramble, IsABijectionThatCheckpointsCanRelyOn) {
  EXPECT_EQ(detail::scramble(1), 0xB456BCFC34C2CB2CULL);  // MurmurHash3's fmix64
  for (const Index key : {Index{0}, Index{-1}, Index{12345}, INT64_MIN, INT64_MAX}) {
    EXPECT_EQ(detail::unscramble(detail::scramble(key)), key);
  }
}

TEST(Deduplicator, NumbersKeysInOrderOfFirstAppearance) {
  detail::Deduplicator distinct;
  for (const Index count : {5000, 0, 1, 40}) {
    distinct.reset(count);
    std::map<Index, std::uint32_t> expected;
    for (Index i = 0; i < count; ++i) {
      const Index key = (static_cast<Index>(Random(count).below(count, i)) - count / 2) << (i % 2 * 40);
      const std::uint32_t number = expected.try_emplace(key, expected.size()).first->second;
      ASSERT_EQ(distinct.add(key), number);
      ASSERT_EQ(distinct.keys()[number], key);
    }
    EXPECT_EQ(distinct.size(), std::ssize(expected));
    for (const auto& [key, number] : expected) ASSERT_EQ(distinct.find(key), number);
    EXPECT_EQ(distinct.find(INT64_MIN), detail::Deduplicator::kAbsent);
  }
}

void expect_holds(const KeyIndex& index, const Rows& expected) {
  std::vector<Rows::value_type> entries;
  index.for_each([&](const KeyIndex::Entry& entry) { entries.emplace_back(entry.hash, entry.row); });
  EXPECT_TRUE(std::ranges::equal(entries, expected));
  EXPECT_EQ(index.size(), std::ssize(expected));
}

void expect_finds_all(const KeyIndex& index, const std::vector<std::uint64_t>& hashes, const Rows& expected) {
  std::vector<std::uint32_t> rows(hashes.size());
  std::vector<KeyIndex::Entry*> entries(hashes.size());
  index.find_all(hashes, rows.data(), entries.data());
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    ASSERT_EQ(rows[i], expected.contains(hashes[i]) ? expected.at(hashes[i]) : 0) << hashes[i];
    if (rows[i] == 0) continue;
    ASSERT_EQ(entries[i], index.find(hashes[i]));
  }
}

// Random insertions and erasures of `hash_of(0)` to `hash_of(keys - 1)`, which lie in the first two sectors.
void compare_with_map(std::uint32_t keys, const std::function<std::uint64_t(std::uint64_t)>& hash_of) {
  KeyIndex index(0, 2);
  Rows expected;
  std::vector<std::uint64_t> hashes(keys);
  for (std::uint32_t key = 0; key < keys; ++key) hashes[key] = hash_of(key);
  for (std::uint32_t i = 1; i <= 4 * keys; ++i) {
    if (i % (keys / 2) == 1) expect_finds_all(index, hashes, expected);
    const std::uint64_t hash = hashes[Random(1).below(keys, i)];
    const KeyIndex::Entry* entry = index.find(hash);
    ASSERT_EQ(entry == nullptr ? 0 : entry->row, expected.contains(hash) ? expected[hash] : 0);
    if (entry == nullptr) {
      index.insert({hash, expected[hash] = i, 0});
    } else if (i % 3 == 0) {
      index.erase(hash);
      expected.erase(hash);
    }
    if (i == keys / 2) index.reserve(0, keys / 3);
    if (i % (2 * keys) != keys) continue;
    index.erase_if([](const KeyIndex::Entry& doomed) { return doomed.row % 4 == 0; });
    std::erase_if(expected, [](const auto& doomed) { return doomed.second % 4 == 0; });
    expect_holds(index, expected);
  }
  expect_holds(index, expected);
}

TEST(KeyIndex, EqualsAMapThroughGrowth) {
  compare_with_map(20'000,
                   [](std::uint64_t key) { return Random(2).bits(key) >> (detail::kSectorBits - 1); });
}

TEST(KeyIndex, EqualsAMapWhenHashesCrowdEitherEndOfASector) {
  compare_with_map(1500, [](std::uint64_t key) { return key; });
  compare_with_map(1500, [](std::uint64_t key) { return (UINT64_MAX >> detail::kSectorBits) - key; });
}

// A row store beside a map, used in rounds as a table uses it.
class RowsBesideMap {
 public:
  explicit RowsBesideMap(const std::optional<RowStore::DiskTier>& tier)
      : store_(0, detail::kSectors, kRowBytes, tier) {}

  void rewrite(const Rows& wanted, char letter) {
    store_.start_round();
    Index arriving = 0;
    for (const auto& [hash, unused] : wanted) {
      const KeyIndex::Entry* entry = store_.index().find(hash);
      if (entry == nullptr || (entry->row & RowStore::kOnDisk) != 0) {
        ++arriving;
      } else if (store_.has_disk_tier()) {
        store_.pin(entry->row);
      }
    }
    store_.make_space(arriving);
    for (const auto& [hash, position] : wanted) {
      const KeyIndex::Entry* entry = store_.index().find(hash);
      const bool fresh = entry == nullptr;
      const std::uint32_t row = fresh                                   ? store_.insert(hash, 0)
                                : (entry->row & RowStore::kOnDisk) != 0 ? store_.fetch(hash)
                                                                        : entry->row;
      if (fresh)
        std::memcpy(store_.row(row), (expected_[hash] = std::string(row_bytes_, '.')).data(), row_bytes_);
      store_.row(row)[position] = static_cast<std::byte>(expected_[hash][position] = letter);
    }
  }

  void erase(std::uint64_t hash) {
    if (expected_.erase(hash) == 0) return;
    store_.release(*store_.index().find(hash));
    store_.index().erase(hash);
  }

  void widen(std::string_view tail) {
    const auto bytes = std::as_bytes(std::span(tail));
    store_.widen(bytes, store_.prepare_to_widen(bytes));
    row_bytes_ += tail.size();
    for (auto& [hash, row] : expected_) row += tail;
  }

  // Returns how many rows are in memory.
  Index check() const {
    std::map<std::uint64_t, std::string> found;
    Index in_memory = 0;
    store_.index().for_each([&](const KeyIndex::Entry& entry) {
      std::string& row = found[entry.hash] = std::string(row_bytes_, '?');
      store_.read(entry.row, reinterpret_cast<std::byte*>(row.data()));
      in_memory += (entry.row & RowStore::kOnDisk) == 0 ? 1 : 0;
    });
    EXPECT_TRUE(found == expected_);
    return in_memory;
  }

  static constexpr Index kRowBytes = 1000;

 private:
  RowStore store_;
  std::size_t row_bytes_ = kRowBytes;
  std::map<std::uint64_t, std::string> expected_;
};

// Enough rows pass through the log for it to be compacted several times.
Index rows_in_memory_after_churn(const std::optional<RowStore::DiskTier>& tier) {
  RowsBesideMap rows(tier);
  const auto hash = [](int round, int i) {
    return detail::scramble(static_cast<Index>(Random(5).below(1500, round, i)));
  };
  for (int round = 0; round < 200; ++round) {
    Rows wanted;
    for (int i = 0; i < 50; ++i) wanted[hash(round, i)] = round;
    rows.rewrite(wanted, static_cast<char>('a' + round % 26));
    for (int i = 48; i < 54; ++i) rows.erase(hash(round, i));
    if (round == 120) rows.widen("tail");
    if (round % 40 == 0) rows.check();
  }
  return rows.check();
}

TEST(RowStore, EqualsAMapInMemory) { EXPECT_GT(rows_in_memory_after_churn({}), 1000); }

TEST(RowStore, EqualsAMapOnDiskAndKeepsToItsBudget) {
  const Scratch scratch;
  EXPECT_LE(rows_in_memory_after_churn(RowStore::DiskTier{100 * RowsBesideMap::kRowBytes, scratch / ""}),
            100);
  EXPECT_TRUE(std::filesystem::is_empty(scratch / ""));
}

TEST(RowStore, AFullDiskDuringCompactionOrWideningLosesNoRow) {
  const Scratch scratch;
  RowsBesideMap rows(RowStore::DiskTier{10 * RowsBesideMap::kRowBytes, scratch / ""});
  for (Index key = 0; key < 4000; ++key) rows.rewrite({{detail::scramble(key), key % 1000}}, 'a');
  for (Index key = 0; key < 3900; ++key) {
    if (key % 3 != 0) rows.erase(detail::scramble(key));
  }
  const Rows another{{detail::scramble(-1), 0}};
  {
    const FileSizeLimit full(1'200'000);  // less than the live rows, and more than one batch of them
    EXPECT_THROW(rows.rewrite(another, 'b'), Error);
    rows.check();
    EXPECT_THROW(rows.widen("tail"), Error);
    rows.check();
  }
  rows.rewrite(another, 'b');
  rows.widen("tail");
  rows.check();
}

TEST(CountSketch, NeverUndercountsAndSeldomOvercounts) {
  detail::CountSketch sketch(0, 1);
  const auto hash = [](Index key) { return Random(1).bits(key) >> detail::kSectorBits; };
  const auto add = [&](Index begin, Index end) {
    for (Index key = begin; key < end; ++key) sketch.add(hash(key), 1 + key % 3);
  };
  add(0, 2000);
  sketch.age();  // too early to halve
  Index too_high = 0;
  for (Index key = 0; key < 2000; ++key) {
    ASSERT_GE(sketch.count(hash(key)), 1 + key % 3);
    too_high += sketch.count(hash(key)) > 1 + key % 3 ? 1 : 0;
  }
  EXPECT_LT(too_high, 100);

  sketch.add(hash(0), 1000);
  EXPECT_EQ(sketch.count(hash(0)), 255);
  add(2000, 2100);
  sketch.age();
  EXPECT_EQ(sketch.count(hash(0)), 127);
}

}  // namespace
}  // namespace shardgrad::test
