// Finding records by number, and the order in which training takes them.

#include "shardgrad/io/sources/order.h"

#include <numeric>
#include <random>

#include "io/sources/data_file.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::test {
namespace {

using namespace detail;
using Batches = std::vector<std::vector<Index>>;

// Each row holds its own number.
TextSource numbered(Index rows) {
  std::string text = "number,label\n";
  for (Index row = 0; world().rank() == 0 && row < rows; ++row) text += std::to_string(row) + ",1\n";
  return source_of({text});
}

// The numbers in the text of each batch's records.
Batches epoch_of(const Source& data, const Batching& batching, std::optional<Random> shuffle, Index epoch = 0,
                 Index first_step = 0) {
  Batches batches(batching.steps() - first_step);
  for (Index block = 0; block < batching.blocks(); ++block) {
    BlockStream stream(data, batching, block, shuffle);
    for (Index step = first_step; step < batching.steps(); ++step) {
      for (const Row& record : stream.read(epoch, step))
        batches[step - first_step].push_back(std::atol(record.bytes));
    }
  }
  return batches;
}

TEST(TextSource, FindsRecordsWhoseQuotesSpanLinesAndSegments) {
  // Most line breaks are inside quotes, so the guess at where a rank's share of a file starts is mostly
  // wrong.
  std::mt19937 random(2);
  std::vector<std::string> records, texts(3, "id,text\n");
  for (int row = 0; row < 9000; ++row) {
    std::string& record = records.emplace_back(std::to_string(row) + ",\"");
    for (std::size_t line = random() % 8; line > 0; --line) record += "7,\"\"" + std::string(500, 'x') + "\n";
    record += "\"";
    texts[row < 8990 ? 0 : 2] += record + (row % 7 == 0 ? "\n \n" : "\n");
  }
  const TextSource data = source_of(texts);
  ASSERT_EQ(data.size(), std::ssize(records));
  for (Index first = 0; first < data.size(); first += 37) {
    const RowBuffer buffer = rows_of(data, {first, std::min(first + 37, data.size())});
    ASSERT_EQ(std::ssize(buffer.rows), std::min<Index>(37, data.size() - first));
    for (Index i = 0; i < std::ssize(buffer.rows); ++i) ASSERT_EQ(buffer.rows[i].view(), records[first + i]);
  }
}

TEST(Order, VisitsEveryRowOnceAnEpoch) {
  for (const Batching batching :
       {Batching{1, 64, 64}, {15, 4, 3}, {1000, 1, 1}, {1025, 100, 32}, {150'001, 5000, 768}}) {
    // Some rows more, as with a hold-out at the tail.
    const TextSource data = numbered(batching.rows + batching.rows / 10);
    std::vector<Index> all(batching.rows);
    std::iota(all.begin(), all.end(), 0);
    for (const std::optional<Random> shuffle : {std::optional<Random>(), std::optional(Random(1))}) {
      std::vector<Index> seen;
      for (const std::vector<Index>& batch : epoch_of(data, batching, shuffle, 1)) {
        EXPECT_EQ(std::ssize(batch), std::min(batching.batch_size, batching.rows - std::ssize(seen)));
        seen.insert(seen.end(), batch.begin(), batch.end());
      }
      if (shuffle) std::sort(seen.begin(), seen.end());
      EXPECT_TRUE(seen == all) << batching.rows << " rows";
    }
  }
}

TEST(Order, DependsOnSeedAndEpochButNotOnWhereARunStarts) {
  const Batching batching{140'000, 2048, 256};
  const TextSource data = numbered(batching.rows);
  const Batches first = epoch_of(data, batching, Random(1));
  EXPECT_TRUE(epoch_of(data, batching, Random(1), 0, 30) == Batches(first.begin() + 30, first.end()));
  EXPECT_NE(epoch_of(data, batching, Random(1), 1)[0], first[0]);
  EXPECT_NE(epoch_of(data, batching, Random(2))[0], first[0]);
}

TEST(Order, MixesASortedFile) {
  // Large enough for the index to thin out.
  const Batching batching{1'100'000, 1000, 250};
  const TextSource data = numbered(batching.rows);
  ASSERT_EQ(data.grain(), 32);
  double squares = 0, neighbours = 0;
  for (const std::vector<Index>& batch : epoch_of(data, batching, Random(1))) {
    const auto early = std::ranges::count_if(batch, [&](Index row) { return row < batching.rows / 2; });
    squares += std::pow(early - 500, 2);
    for (std::size_t i = 1; i < batch.size(); ++i)
      neighbours += std::abs(batch[i] - batch[i - 1]) < 100 ? 1 : 0;
  }
  // Were the file sorted by label, a perfect shuffle would give a batch's positives a variance of 250.
  EXPECT_LT(squares / static_cast<double>(batching.steps()), 2 * 250);
  EXPECT_LT(neighbours, 0.005 * static_cast<double>(batching.rows));
}

TEST(RowChoice, HoldsExactlyItsRecords) {
  for (const RowChoice& holdout :
       {RowChoice{10, 0}, {10, 9}, {1000, 1}, {1003, 100}, {1003, 700}, {1003, 100, true}}) {
    std::vector<Index> listed, held;
    for (Index i = 0; i < holdout.count; ++i) listed.push_back(holdout.row(i));
    for (Index record = 0; record < holdout.rows; ++record) {
      if (holdout.holds(record)) held.push_back(record);
    }
    EXPECT_EQ(held, listed);
  }
}

}  // namespace
}  // namespace shardgrad::test
