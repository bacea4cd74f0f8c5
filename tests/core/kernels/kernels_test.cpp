// Vector kernels beside naive loops. Matrix products and interactions are tested through their ops, and
// update rules through the optimizer.

#include "core/checks.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/philox.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/random_words.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/kernels/scan.h"

namespace shardgrad::test {
namespace {

// Around the vector widths and the widths that have kernels of their own.
constexpr std::array<Index, 17> kSizes = {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130};

// Runs check<T>(size), which compares with an oracle and returns what the kernels gave.
template <class Check>
void at_each_size(Check check) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const Index size : kSizes) {
      SCOPED_TRACE(fmt::format("{} × {}", size, to_string(dtype)));
      on_each_target(
          [&] { return with_floating("test", dtype, [&]<class T>() { return check(T{}, size); }); });
    }
  }
}

TEST(Kernels, ElementwiseEqualLoopsAndWriteNothingBeyond) {
  at_each_size([]<class T>(T, Index size) {
    const Tensor a = noise({size}, 1, 0, dtype_of<T>), b = noise({size}, 2, 0.3, dtype_of<T>);
    Tensor sum = Tensor::full({size + 16}, 9, dtype_of<T>), gated = sum.clone();
    Tensor expected_sum = sum.clone(), expected_gated = sum.clone();
    const T *x = a.data<T>(), *y = b.data<T>();
    detail::add(x, y, size, sum.data<T>());
    detail::relu_gradient(x, y, size, gated.data<T>());
    for (Index i = 0; i < size; ++i) {
      expected_sum.data<T>()[i] = x[i] + y[i];
      expected_gated.data<T>()[i] = y[i] > 0 ? x[i] : 0;
    }
    expect_same(sum, expected_sum);
    expect_same(gated, expected_gated);
    return std::vector{sum, gated};
  });
}

TEST(Kernels, SumRowsAddsInOrder) {
  at_each_size([]<class T>(T, Index columns) {
    const Tensor matrix = noise({13, columns}, 1, 0, dtype_of<T>);
    Tensor sums = Tensor::full({columns}, 9, dtype_of<T>), expected = Tensor::zeros({columns}, dtype_of<T>);
    detail::sum_rows(matrix.data<T>(), 13, columns, sums.data<T>());
    for (Index i = 0; i < matrix.size(); ++i) expected.data<T>()[i % columns] += matrix.data<T>()[i];
    expect_same(sums, expected);
    return std::vector{sums};
  });
}

TEST(Kernels, AllFiniteSeesEveryPositionAndNoOther) {
  at_each_size([]<class T>(T, Index size) {
    Tensor values = Tensor::full({size + 1}, std::numeric_limits<T>::max(), dtype_of<T>);
    for (Index i = 0; i <= size; ++i) {
      T& value = values.data<T>()[i];
      const T kept = std::exchange(value, std::array<T, 3>{NAN, INFINITY, -INFINITY}[i % 3]);
      EXPECT_EQ(detail::all_finite(values.data<T>(), size), i == size) << i;
      value = kept;
    }
    return std::vector<Tensor>();
  });
}

// A table whose rows have neighbours that the kernels must leave alone, with a copy for the oracle.
template <class T>
struct TableAndCopy {
  Index width;
  Tensor table = noise({6, width + 3}, 1, 0, dtype_of<T>), copy = table.clone();
  detail::RowView view{table.bytes() + sizeof(T), width + 3, width, dtype_of<T>};

  T& at(Index row, Index column) { return copy.data<T>()[row * view.stride + 1 + column]; }
};

const std::vector<std::uint32_t> kRows = {5, 0, 3, 3, 3, 1, 5, 2, 0, 0, 1, 3, 2, 5, 5, 1, 0, 3, 2, 1, 3};

TEST(Kernels, GathersEqualLoops) {
  at_each_size([]<class T>(T, Index width) {
    TableAndCopy<T> rows{width};
    Tensor gathered = Tensor::full({21, width}, 9, dtype_of<T>),
           sums = Tensor::full({7, width}, 9, dtype_of<T>);
    Tensor expected = gathered.clone(), expected_sums = Tensor::zeros({7, width}, dtype_of<T>);
    gather_rows(rows.view, kRows, gathered.bytes());
    gather_sums(rows.view, kRows, 3, sums.bytes());
    for (Index i = 0; i < 21; ++i) {
      for (Index j = 0; j < width; ++j) {
        expected_sums.data<T>()[i / 3 * width + j] += expected.data<T>()[i * width + j] =
            rows.at(kRows[i], j);
      }
    }
    expect_same(gathered, expected);
    expect_same(sums, expected_sums);
    return std::vector{gathered, sums};
  });
}

TEST(Kernels, ScattersAddRepeatedRowsInOrder) {
  at_each_size([]<class T>(T, Index width) {
    TableAndCopy<T> rows{width};
    const Tensor values = noise({21, width}, 2, 0, dtype_of<T>);
    const std::vector<std::uint32_t> to = {0, 1, 0, 0}, from = {2, 3, 4, 5};
    scatter_add_rows(rows.view, kRows, values.bytes());
    scatter_add_sums(rows.view, kRows, 3, values.bytes());
    reduce_rows(rows.view, to, from);
    for (Index j = 0; j < width; ++j) {
      for (Index i = 0; i < 21; ++i) rows.at(kRows[i], j) += values.data<T>()[i * width + j];
      for (Index i = 0; i < 21; ++i) rows.at(kRows[i], j) += values.data<T>()[i / 3 * width + j];
      for (Index i = 0; i < 4; ++i) rows.at(to[i], j) += rows.at(from[i], j);
    }
    expect_same(rows.table, rows.copy);
    return std::vector{rows.table};
  });
}

void check_scans(const std::string& line) {
  const std::string padded = line + std::string(detail::kScanPadding, line.size() % 2 == 0 ? '\t' : '"');
  std::vector<std::uint32_t> offsets(padded.size()), expected;
  for (std::uint32_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\t') expected.push_back(i);
  }
  const detail::LineScan scan = detail::find_separators({padded.data(), line.size()}, '\t', offsets.data());
  offsets.resize(scan.separators);
  EXPECT_TRUE(offsets == expected) << line;
  EXPECT_EQ(scan.plain, line.find_first_of("\" \n\r") == std::string::npos) << line;
  EXPECT_EQ(detail::find_newline_or_quote(padded.data(), padded.data() + line.size()) - padded.data(),
            static_cast<Index>(std::min(line.size(), line.find_first_of("\"\n"))))
      << line;
}

TEST(Kernels, RandomWordsEqualSingleDrawsAndWriteNothingBeyond) {
  for (const Index count : kSizes) {
    const std::uint64_t key = detail::scramble(count);
    std::vector<Index> rows;
    for (Index i = 0; i < count; ++i) rows.push_back(static_cast<Index>(detail::scramble(-i)));
    for (const Index width : {1, 2, 3, 4, 5, 16, 17, 70}) {
      SCOPED_TRACE(fmt::format("{} rows of {}", count, width));
      std::vector<std::uint32_t> expected(count * width + 16);
      for (Index i = 0; i < count * width; ++i)
        expected[i] = detail::philox(key, rows[i / width], i % width / 4)[i % width % 4];
      on_each_target([&] {
        std::vector<std::uint32_t> words(expected.size());
        detail::fill_random_words(key, rows, width, words.data());
        EXPECT_EQ(words, expected);
        return std::vector<Tensor>();
      });
    }
  }
}

TEST(Kernels, ScansEqualStringSearches) {
  on_each_target([] {
    for (std::size_t length = 0; length < 200; ++length) {
      std::string line(length, '\t');
      check_scans(line);
      for (std::size_t i = 0; i < length; ++i) line[i] = "\ta,7\xC3"[Random(length).below(5, i)];
      check_scans(line);
      if (length > 0) line[Random(length).below(length, length)] = "\" \n\r"[length % 4];
      check_scans(line);
    }
    return std::vector<Tensor>();
  });
}

TEST(Kernels, AnUnknownTargetIsRefused) {
  expect_error({"'mmx'", "baseline"}, [] { detail::force_target("mmx"); });
}

}  // namespace
}  // namespace shardgrad::test
