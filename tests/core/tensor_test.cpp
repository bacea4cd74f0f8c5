#include <algorithm>
#include <limits>
#include <numeric>

#include "core/checks.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/indexed_slices.h"
#include "shardgrad/core/initializer.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::test {
namespace {

TEST(Shape, CountsAxesFromEitherEnd) {
  const Shape shape{2, 3, 4};
  EXPECT_EQ(shape.size(), 24);
  EXPECT_EQ(Shape().size(), 1);
  EXPECT_EQ(to_string(shape.before(-1) + shape.from(1).with(0, Shape::kUnknown)), "[2, 3, ?, 4]");
  expect_error({"[2, 3, 4]", "axis -4"}, [&] { shape[-4]; });
  expect_error({"at most 8"}, [&] { shape + shape + shape; });
  expect_error({"no valid size"}, [] { Tensor::empty({Index{1} << 31, Index{1} << 31}); });
  expect_error({"[-2]"}, [] { Tensor::empty({-2}); });
}

TEST(Tensor, CopiesShareValuesAndClonesDoNot) {
  Tensor tensor = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  const Tensor view = tensor.reshaped({-1, 3}), clone = tensor.clone(), rows = tensor.rows(1, 3);
  tensor.data<float>()[2] = -7.5;
  expect_near(view, {2, 3}, {1, 2, -7.5, 4, 5, 6});
  expect_near(clone, {3, 2}, {1, 2, 3, 4, 5, 6});
  expect_near(rows, {2, 2}, {3, 4, 5, 6});
  expect_near(tensor.cast(DType::int32), {3, 2}, {1, 2, -7, 4, 5, 6});
  EXPECT_FALSE(tensor.unique());
  EXPECT_TRUE(clone.unique());
}

TEST(Tensor, IsAlignedAndDefinedAtAnySize) {
  for (const Index size : {0, 1, 17, 1000, 70'000, 3'000'000}) {
    const Tensor tensor = Tensor::zeros({size});
    EXPECT_TRUE(tensor.defined());
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.bytes()) % 64, 0U) << size;
  }
}

TEST(Tensor, RefusesMisuse) {
  const Tensor tensor = Tensor::zeros({3, 2});
  expect_error({"float32", "int64"}, [&] { tensor.data<Index>(); });
  expect_error({"undefined"}, [] { Tensor().data<float>(); });
  expect_error({"[3, 2]", "[4, ?]"}, [&] { tensor.reshaped({4, -1}); });
  expect_error({"[2, 4)"}, [&] { tensor.rows(2, 4); });
  expect_error({"item"}, [&] { tensor.item(); });
  expect_error({"2.5", "int64"}, [] { Tensor::scalar(2.5, DType::int64); });
  expect_error({"2147483648", "int32"}, [] { Tensor::scalar(0x1p31, DType::int32); });
  expect_error({"'half'", "float32"}, [] { parse_dtype("half"); });
}

TEST(IndexedSlices, SumRepeatsInOrderOfFirstAppearance) {
  const std::vector<IndexedSlices> parts{{ids({3, 1, 3}), floats({3, 2}, {1, 2, 3, 4, 5, 6})},
                                         {},
                                         {ids({0, 1}).cast(DType::int32), floats({2, 2}, {7, 8, 9, 10})}};
  const IndexedSlices sum = sum_duplicates(parts);
  expect_same(sum.indices, ids({3, 1, 0}));
  expect_near(sum.values, {3, 2}, {6, 8, 12, 14, 7, 8});
  expect_near(to_dense(parts[0], 4), {4, 2}, {0, 0, 3, 4, 0, 0, 6, 8});
  EXPECT_EQ(sum_duplicates({}).size(), 0);
  expect_error({"index 3", "3 rows"}, [&] { to_dense(sum, 3); });
  expect_error({"[1, 2]", "[3, 2]"}, [&] { to_dense({ids({0}), sum.values}, 3); });
}

struct Moments {
  double mean = 0, deviation = 0, least = HUGE_VAL, greatest = -HUGE_VAL;

  explicit Moments(const Numbers& values) {
    const auto count = static_cast<double>(values.size());
    for (const double value : values) {
      mean += value / count;
      least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
    for (const double value : values) deviation += (value - mean) * (value - mean) / count;
    deviation = std::sqrt(deviation);
  }
};

TEST(Random, StreamsRowsAndColumnsAreIndependent) {
  const Random random(7);
  std::vector<std::uint64_t> seen;
  for (const Random& stream :
       {random, Random(8), random.fork(0), random.fork(1), random.fork("a"), random.fork("b")}) {
    for (const std::uint64_t far : {std::uint64_t{1}, std::uint64_t{1} << 32}) {
      seen.insert(seen.end(), {stream.bits(far, 0), stream.bits(0, far)});
    }
  }
  std::ranges::sort(seen);
  EXPECT_TRUE(std::ranges::adjacent_find(seen) == seen.end());
  EXPECT_EQ(random.fork("a").bits(3, 4), Random(7).fork("a").bits(3, 4));
}

TEST(Random, BelowIsEven) {
  Numbers counts(7);
  for (int i = 0; i < 70'000; ++i) ++counts.at(Random(1).below(7, i));
  expect_near(floats({7}, counts), Tensor::full({7}, 10'000), 0.04);
}

Tensor initial(const Initializer& initializer, const Shape& shape, const std::vector<Index>& rows,
               DType dtype = DType::float32) {
  Tensor values = Tensor::empty(shape.with(0, std::ssize(rows)), dtype);
  initializer({shape, rows, Random(3)}, values);
  return values;
}

TEST(Initializer, DrawsFromItsDistribution) {
  struct Case {
    Initializer initializer;
    double mean, deviation, reach;
  };
  const double root3 = std::sqrt(3.0), glorot = std::sqrt(2.0 / 500), he = std::sqrt(2.0 / 400);
  std::vector<Index> rows(400);
  std::iota(rows.begin(), rows.end(), 0);
  for (const Case& each : {Case{init::uniform(1, 3), 2, 1 / root3, 1}, Case{"uniform", 0, 0.05 / root3, 0.05},
                           Case{init::normal(1, 2), 1, 2, 12}, Case{"normal", 0, 0.05, 0.3},
                           Case{init::truncated_normal(1, 2), 1, 2 * 0.8796, 4},
                           Case{"glorot", 0, glorot, glorot * root3}, Case{"he", 0, he, he * root3}}) {
    const Moments moments(numbers(initial(each.initializer, {400, 100}, rows)));
    EXPECT_NEAR(moments.mean, each.mean, 0.02 * each.deviation);
    EXPECT_NEAR(moments.deviation, each.deviation, 0.02 * each.deviation);
    EXPECT_LE(std::max(moments.greatest - each.mean, each.mean - moments.least), each.reach * (1 + 1e-6));
  }
}

TEST(Initializer, ARowDoesNotDependOnItsPiece) {
  for (const std::string_view name : {"uniform", "normal", "truncated_normal", "glorot", "he"}) {
    const Tensor all = initial(name, {9, 7}, {2, 3, 4, 8});
    expect_same(initial(name, {9, 7}, {4}), all.rows(2, 3));
    EXPECT_NE(bits(all.rows(0, 1)), bits(all.rows(1, 2)));
  }
}

TEST(Initializer, TakesANumberARowOrTheWhole) {
  expect_near(initial({}, {5, 2}, {1}), {1, 2}, {0, 0});
  expect_near(initial("ones", {5, 2}, {1}), {1, 2}, {1, 1});
  expect_near(initial(0.25, {5, 2}, {1}), {1, 2}, {0.25, 0.25});
  expect_same(initial(INT64_MAX, {5}, {1}, DType::int64), ids({INT64_MAX}));
  expect_near(initial(floats({2}, {1, 2}), {5, 2}, {0, 4}), {2, 2}, {1, 2, 1, 2});
  expect_near(initial(floats({3, 1}, {1, 2, 3}), {3, 1}, {1, 2}, DType::float64), {2, 1}, {2, 3});
}

TEST(Initializer, RefusesWhatDoesNotFit) {
  expect_error({"[3]", "[5, 2]"}, [] { initial(Tensor::zeros({3}), {5, 2}, {0}); });
  expect_error({"0.5", "int32"}, [] { initial(0.5, {5}, {0}, DType::int32); });
  expect_error({"uniform", "int32"}, [] { initial("uniform", {5}, {0}, DType::int32); });
  expect_error({"'gauss'", "truncated_normal"}, [] { initial("gauss", {5}, {0}); });
  expect_error({"[2, 1]"}, [] { init::uniform(2, 1); });
  expect_error({"stddev", "-1"}, [] { init::normal(0, -1); });
}

TEST(Initializer, WarnsOfALargeTensor) {
  std::string warnings;
  const WarningHandler previous = set_warning_handler([&](std::string_view text) { warnings += text; });
  const Initializer small = Tensor::empty({1000, 16});
  EXPECT_EQ(warnings, "");
  const Initializer large = Tensor::empty({2 << 20, 16});
  set_warning_handler(previous);
  EXPECT_NE(warnings.find("128 MB"), std::string::npos) << warnings;
}

double exact_sum(const Numbers& terms) {
  detail::ExactSum sum;
  for (const double term : terms) sum.add(term);
  return sum.value();
}

TEST(ExactSum, LosesNothing) {
  using Limits = std::numeric_limits<double>;
  EXPECT_EQ(exact_sum({}), 0);
  EXPECT_EQ(exact_sum({1e300, -0.1, -1e300}), -0.1);
  EXPECT_EQ(exact_sum({Limits::max(), Limits::max(), Limits::denorm_min(), -Limits::max(), -Limits::max()}),
            Limits::denorm_min());
  EXPECT_TRUE(std::isnan(exact_sum({1, HUGE_VAL, -HUGE_VAL})));
}

TEST(ExactSum, IgnoresOrderAndGrouping) {
  Numbers terms(3000);
  std::vector<detail::ExactSum> groups(7);
  long double rough = 0;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    terms[i] = std::ldexp(Random(1).normal(i), static_cast<int>(Random(2).below(80, i)) - 40);
    groups[i % groups.size()].add(terms[i]);
    rough += terms[i];
  }
  const double total = exact_sum(terms);
  EXPECT_DOUBLE_EQ(total, static_cast<double>(rough));
  std::ranges::sort(terms);
  EXPECT_EQ(exact_sum(terms), total);
  detail::ExactSum joined;
  for (const detail::ExactSum& group : groups) joined.add(group);
  EXPECT_EQ(joined.value(), total);
}

TEST(ParallelFor, RunsEachIndexOnceAndThrowsTheLowestError) {
  const int original = thread_count();
  for (const int threads : {1, 3}) {
    set_thread_count(threads);
    std::vector<int> visits(100);
    parallel_for(10, [&](Index i) { parallel_for(10, [&](Index j) { ++visits[10 * i + j]; }); });
    EXPECT_EQ(std::ranges::count(visits, 1), 100);
    expect_error({"body 7."}, [] {
      parallel_for(50, [](Index i) {
        if (i >= 7) fail("body {}.", i);
      });
    });
  }
  expect_error({"at least 1"}, [] { set_thread_count(0); });
  set_thread_count(original);
}

}  // namespace
}  // namespace shardgrad::test
