// Values and gradients against those that tests/reference/make_pytorch_ops.py has stored.

#include <fstream>
#include <sstream>

#include "core/checks.h"
#include "shardgrad/autograd/gradient_check.h"
#include "shardgrad/dist/gru.h"

namespace shardgrad::test {
namespace {

using Operands = const std::vector<Var>&;

Tensor wave(const Shape& shape, double seed, DType dtype) {
  Numbers values;
  for (Index i = 0; i < shape.size(); ++i)
    values.push_back(std::sin(static_cast<double>(i * i) * 0.37 + seed));
  return floats(shape, values, dtype);
}

// The result, and then the gradients.
std::vector<Tensor> from_pytorch(const std::string& name) {
  std::ifstream file(kept_file("reference/pytorch_ops.txt"));
  std::vector<Tensor> tensors;
  std::string word;
  for (std::size_t rank = 0; file >> word >> rank;) {
    std::vector<Index> extents(rank);
    for (Index& extent : extents) file >> extent;
    Numbers values(Shape(extents).size());
    for (double& value : values) file >> value;
    if (word == name) tensors.push_back(floats(Shape(extents), values, DType::float64));
  }
  return tensors;
}

void check_with_pytorch(const std::string& name, const Differentiable& op) {
  SCOPED_TRACE(name);
  const std::vector<Tensor> expected = from_pytorch(name);
  ASSERT_GT(expected.size(), 1);
  for (const DType dtype : {DType::float32, DType::float64}) {
    on_each_target([&] {
      Tape tape;
      std::vector<Var> inputs;
      for (std::size_t i = 1; i < expected.size(); ++i)
        inputs.push_back(tape.watch(wave(expected[i].shape(), static_cast<double>(i), dtype)));
      const Var result = op(inputs);
      tape.backward(result * wave(result.shape(), 0.5, dtype));
      std::vector<Tensor> found{result.value()};
      for (const Var& input : inputs) found.push_back(tape.gradient(input));
      for (std::size_t i = 0; i < found.size(); ++i)
        expect_near(found[i], expected[i], dtype == DType::float32 ? 1e-5 : 1e-6);
      return found;
    });
  }
}

std::vector<Index> four_segments() { return {0, 3, 3, 4, 9}; }

TEST(PyTorchOps, Products) {
  check_with_pytorch("einsum_three", [](Operands x) { return einsum("bhd,bmd,ohm->bod", x[0], x[1], x[2]); });
  check_with_pytorch("einsum_batched", [](Operands x) { return einsum("bqd,bkd->kbq", x[0], x[1]); });
  check_with_pytorch("einsum_summed", [](Operands x) { return einsum("ab,cd->da", x[0], x[1]); });
  check_with_pytorch("batched_matmul", [](Operands x) { return batched_matmul(x[0], x[1]); });
  check_with_pytorch("conv1d", [](Operands x) { return conv1d(x[0], x[1], x[2], {4, 1, 2, 2}); });
  check_with_pytorch("sparse_matmul", [](Operands x) {
    return matmul(SparseMatrix({3, 4}, ids({0, 2, 2, 0, 2}), ids({1, 0, 3, 1, 1}),
                               floats({5}, {0.5, -1, 2, 0.25, 3}, x[0].dtype())),
                  x[0]);
  });
  const Var square = Tensor::zeros({2, 2});
  expect_error({"einsum"}, [&] { einsum("ab,bc->ax", square, square); });
  expect_error({"einsum"}, [&] { einsum("ab,bc->ac", square, Tensor::zeros({3, 2})); });
  expect_error({"4"}, [&] { SparseMatrix({3, 4}, ids({0}), ids({4}), floats({1}, {1})); });
}

TEST(PyTorchOps, Others) {
  check_with_pytorch("gather",
                     [](Operands x) { return gather(x[0], ids({3, 0, 3, 1}).reshaped({2, 2}), 1); });
  check_with_pytorch("cast", [](Operands x) {
    return cast(cast(x[0], DType::float32), x[0].dtype()) + cast(cast(3 * x[0], DType::int64), x[0].dtype());
  });
  check_with_pytorch("pow", [](Operands x) { return pow(x[0] + 1.5, x[1]); });
  check_with_pytorch("pow_whole", [](Operands x) { return pow(x[0], 3); });
  check_with_pytorch("maximum", [](Operands x) { return maximum(x[0], x[1]); });
  check_with_pytorch("minimum", [](Operands x) { return minimum(x[0], x[1]); });
  check_with_pytorch("cumsum", [](Operands x) { return cumsum(x[0], 1); });
  check_with_pytorch("top_k", [](Operands x) { return top_k(x[0], 3).values; });
  check_with_pytorch("segment_softmax", [](Operands x) { return segment_softmax(x[0], four_segments()); });
  check_with_pytorch("rms_norm", [](Operands x) { return rms_norm(x[0], x[1]); });
  const auto labels = [](const Var& like) { return floats({9}, {0, 2, 1, 0, 1, 0, 0, 3, 1}, like.dtype()); };
  check_with_pytorch("listwise_loss",
                     [&](Operands x) { return sum(listwise_loss(x[0], labels(x[0]), four_segments())); });
  check_with_pytorch("pairwise_loss",
                     [&](Operands x) { return sum(pairwise_loss(x[0], labels(x[0]), four_segments())); });
}

TEST(PyTorchOps, Gru) {
  const VariableStore store{Communicator()};
  const Gru gru(store, 3, 2);
  const std::vector<Tensor> expected = from_pytorch("gru");
  for (double seed = 2; const char* name : {"input/weights", "input/bias", "state/weights", "state/bias"})
    Variable(store.get(name)).assign(wave(store.get(name).shape(), seed++, DType::float32));
  on_each_target([&] {
    Tape tape;
    const Var entries = tape.watch(wave({9, 3}, 1, DType::float32)), states = gru(entries, four_segments());
    tape.backward(states * wave({9, 2}, 0.5, DType::float32));
    expect_near(states.value(), expected.at(0), 1e-5);
    expect_near(tape.gradient(entries), expected.at(1), 1e-5);
    return std::vector{states.value(), tape.gradient(entries)};
  });
  const Var last = gru.last(wave({9, 3}, 1, DType::float32), four_segments());
  const Numbers all = numbers(expected[0]);
  expect_near(last.value(), {4, 2}, {all[4], all[5], 0, 0, all[6], all[7], all[16], all[17]}, 1e-5);
}

TEST(Workbench, OrthogonalWeightsKeepLengths) {
  const VariableStore store(world());
  const Var tall = store.variable("tall", {7, 2}, {.initializer = init::orthogonal(2)}),
            wide = store.variable("wide", {2, 7}, {.initializer = "orthogonal"});
  expect_near(matmul(transpose(tall), tall).value(), {2, 2}, {4, 0, 0, 4}, 1e-5);
  expect_near(matmul(wide, transpose(wide)).value(), {2, 2}, {1, 0, 0, 1}, 1e-5);
}

TEST(Workbench, AScopeHasNoGradientsAndNoDropout) {
  Tape tape{Random(1)};
  const Var x = tape.watch(Tensor::full({50}, 3));
  const Var constant = [&] {
    const NoGradientScope frozen;
    return dropout(x, 0.5) * x;
  }();
  tape.backward(x * constant);
  expect_same(tape.gradient(x), Tensor::full({50}, 9));
}

TEST(Workbench, TensorsPrint) {
  std::ostringstream stream;
  stream << Var(floats({2, 2}, {1, 2.5, -3, 4}));
  EXPECT_THAT(stream.str(), testing::AllOf(testing::HasSubstr("2.5"), testing::HasSubstr("-3")));
  EXPECT_EQ(stream.str(), fmt::format("{}", floats({2, 2}, {1, 2.5, -3, 4})));
  EXPECT_LT(fmt::format("{}", Tensor::zeros({1000, 1000})).size(), 1000);
}

}  // namespace
}  // namespace shardgrad::test
