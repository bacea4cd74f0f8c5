#include "io/sources/data_file.h"

namespace shardgrad::test {
namespace {

using namespace detail;

// Each row holds its own number, which is checked against the cell that the sample gives.
std::vector<Index> sampled_numbers(Index rows, std::size_t padding, Index most_rows = RowSample::kMostRows) {
  std::string text = "number,text\n";
  for (Index row = 0; row < rows; ++row) text += fmt::format("{},{}\n", row, std::string(padding, 'x'));
  const TextSource data = source_of({text});
  std::vector<Index> numbers;
  const auto add = [&](std::span<const Row> run) {
    for (const Row& row : run) {
      EXPECT_EQ(cell_at(data.cells(row), 0).text, std::to_string(row.number));
      numbers.push_back(row.number);
    }
  };
  RowSample(data).for_each_run(add, most_rows);
  return numbers;
}

// The first run of each `period` rows.
std::vector<Index> runs_every(Index period, Index rows) {
  std::vector<Index> numbers;
  for (Index row = 0; row < rows; ++row) {
    if (row % period < kSampleRunRows) numbers.push_back(row);
  }
  return numbers;
}

TEST(RowSample, HoldsAllOfSmallData) { EXPECT_EQ(sampled_numbers(100, 1), runs_every(16, 100)); }

TEST(RowSample, SpreadsOverLargeData) {
  EXPECT_EQ(sampled_numbers(32'768, 1), runs_every(32, 32'768));
  EXPECT_EQ(sampled_numbers(32'768, 1, 256), runs_every(2048, 32'768));
}

TEST(RowSample, GivesRowsThatAreTooLongToKeep) {
  EXPECT_EQ(sampled_numbers(1800, 10'000), runs_every(16, 1800));
}

}  // namespace
}  // namespace shardgrad::test
