// The ops that run on tuned kernels, beside naive loops in double precision, on every instruction set.

#include "core/checks.h"
#include "shardgrad/autograd/gradient_check.h"
#include "shardgrad/autograd/ops.h"
#include "shardgrad/autograd/ops/packed_attention.h"

namespace shardgrad::test {
namespace {

using In = const std::vector<Var>&;

// The op's value, and then the gradient of each input.
std::vector<Tensor> forward_and_back(const Differentiable& op, const std::vector<Tensor>& inputs,
                                     const Tensor& upstream) {
  Tape tape;
  std::vector<Var> watched;
  watched.reserve(inputs.size());
  for (const Tensor& input : inputs) watched.push_back(tape.watch(input));
  const Var output = op(watched);
  tape.backward(output * upstream);
  std::vector<Tensor> results{output.value()};
  for (const Var& input : watched) results.push_back(tape.gradient(input));
  return results;
}

void compare(const Differentiable& op, const std::vector<Tensor>& inputs, const Tensor& upstream,
             const std::vector<Numbers>& expected) {
  on_each_target([&] {
    std::vector<Tensor> results = forward_and_back(op, inputs, upstream);
    for (std::size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE(i == 0 ? "value" : fmt::format("gradient {}", i - 1));
      expect_near(results[i], i == 0 ? upstream.shape() : inputs[i - 1].shape(), expected[i],
                  upstream.dtype() == DType::float32 ? 1e-4 : 1e-12);
    }
    return results;
  });
}

// The value and the gradients of x, weights and bias, for `batches` layers of [m, k] by [k, n].
std::vector<Numbers> naive_layers(Index batches, Index m, Index k, Index n, const std::vector<Tensor>& inputs,
                                  const Tensor& upstream, bool relu) {
  const Numbers xs = numbers(inputs[0]), weights = numbers(inputs[1]), up = numbers(upstream);
  const Numbers bias = inputs.size() > 2 ? numbers(inputs[2]) : Numbers(n);
  std::vector<Numbers> results{Numbers(up.size()), Numbers(xs.size()), Numbers(weights.size()), Numbers(n)};
  for (Index row = 0; row < batches * m; ++row) {
    const Index first_weight = row / m * k * n;
    const double *x = xs.data() + row * k, *w = weights.data() + first_weight;
    double *x_slope = results[1].data() + row * k, *w_slope = results[2].data() + first_weight;
    for (Index j = 0; j < n; ++j) {
      double total = bias[j];
      for (Index i = 0; i < k; ++i) total += x[i] * w[i * n + j];
      if (relu && total <= 0) continue;
      results[0][row * n + j] = total;
      const double slope = up[row * n + j];
      results[3][j] += slope;
      for (Index i = 0; i < k; ++i) {
        x_slope[i] += slope * w[i * n + j];
        w_slope[i * n + j] += slope * x[i];
      }
    }
  }
  return results;
}

void check_layer(Index m, Index k, Index n, double zeros, bool relu, DType dtype = DType::float32) {
  SCOPED_TRACE(fmt::format("[{}, {}] by [{}, {}], {} zeros, relu {}", m, k, k, n, zeros, relu));
  const std::vector<Tensor> inputs{noise({m, k}, 1, zeros, dtype), noise({k, n}, 2, 0, dtype),
                                   noise({n}, 3, 0, dtype)};
  Tensor upstream = noise({m, n}, 4, 0, dtype);
  if (relu) {
    // Rounding may put a sum on either side of the kink, so none that is close to it gets a gradient.
    const Numbers sums = naive_layers(1, m, k, n, inputs, upstream, false)[0];
    upstream = (upstream * (square(floats({m, n}, sums, dtype)) > 1e-8)).value();
  }
  compare([=](In x) { return linear(x[0], x[1], x[2], relu ? Activation::relu : Activation::none); }, inputs,
          upstream, naive_layers(1, m, k, n, inputs, upstream, relu));
}

TEST(Products, LayersAtAwkwardSizes) {
  constexpr std::array<Index, 18> kSizes = {0, 1, 2, 3, 5, 6, 7, 13, 15, 16, 17, 31, 33, 48, 63, 64, 65, 97};
  const Random random(1);
  for (std::size_t i = 0; i < 8 * kSizes.size(); ++i) {
    const auto size = [&](std::size_t axis) {
      return kSizes[i / kSizes.size() % 3 == axis ? i % kSizes.size() : random.below(kSizes.size(), i, axis)];
    };
    check_layer(size(0), size(1), size(2), std::array{0.0, 0.5, 0.9, 1.0}[random.below(4, i, 3)],
                random.below(2, i, 4) == 0, i % 7 == 0 ? DType::float64 : DType::float32);
  }
}

TEST(Products, LayersOfAModel) {
  check_layer(256, 429, 64, 0, true);
  check_layer(256, 256, 128, 0.55, true);
  check_layer(255, 130, 257, 0.8, true);
  check_layer(256, 64, 1, 0.5, false);
  check_layer(9, 1100, 70, 0.5, true);
  check_layer(1030, 13, 40, 0, true);
}

TEST(Products, SampledSoftmaxIsACrossEntropyOverTheTargetAndTheOtherNegatives) {
  for (const auto& [n, m, dim] : std::vector<std::array<Index, 3>>{{200, 33, 5}, {40, 2100, 17}, {3, 1, 4}}) {
    const std::vector<Tensor> inputs{noise({n, dim}, 1), noise({n, dim}, 2), noise({m, dim}, 3)};
    const Tensor log_weights = noise({m}, 4), upstream = noise({n}, 5);
    Tensor hits = Tensor::full({n}, -1, DType::int64), ruled_out = Tensor::zeros({n, m}, DType::float64);
    for (Index i = 0; i < n; i += 2) {
      hits.data<Index>()[i] = i % m;
      ruled_out.data<double>()[i * m + i % m] = -1e4;
    }
    const auto spelled_out = [&](In x) {
      const Var others = matmul(x[0], transpose(x[2])) + log_weights.cast(DType::float64) + ruled_out;
      return softmax_cross_entropy(concat({sum(x[0] * x[1], {-1}, true), others}, 1),
                                   Tensor::zeros({n}, DType::int64));
    };
    std::vector<Tensor> precise = inputs;
    for (Tensor& input : precise) input = input.cast(DType::float64);
    std::vector<Numbers> expected;
    for (const Tensor& result : forward_and_back(spelled_out, precise, upstream.cast(DType::float64)))
      expected.push_back(numbers(result));
    compare([&](In x) { return sampled_softmax_loss(x[0], x[1], x[2], log_weights, hits); }, inputs, upstream,
            expected);
  }
  const Tensor rows = noise({2, 3}, 1);
  expect_error({"sampled_softmax_loss", "hit 2"},
               [&] { sampled_softmax_loss(rows, rows, rows, noise({2}, 1), ids({0, 2})); });
  expect_error({"sampled_softmax_loss", "[3] and [2]"},
               [&] { sampled_softmax_loss(rows, rows, rows, noise({3}, 1), ids({0, 1})); });
}

TEST(Products, PackedAttentionHasTheGradientsOfItsValues) {
  const std::vector<Tensor> inputs{noise({9, 6}, 1, 0, DType::float64), noise({9, 6}, 2, 0, DType::float64),
                                   noise({9, 6}, 3, 0, DType::float64)};
  for (const bool causal : {false, true}) {
    const auto attend = [=](In x) {
      return detail::packed_attention(x[0], x[1], x[2], {{0, 1, 1, 6, 9}, 2, causal});
    };
    EXPECT_LT(gradient_error(attend, inputs), 1e-6);
  }
}

TEST(Products, BatchedAndWithoutBias) {
  for (const auto& [batches, m, k, n] : std::vector<std::array<Index, 4>>{
           {1, 7, 33, 65}, {5, 1, 16, 9}, {3, 20, 17, 1}, {0, 2, 3, 4}, {2, 3, 0, 4}}) {
    const std::vector<Tensor> inputs{noise({batches, m, k}, 1, 0.5), noise({batches, k, n}, 2)};
    const Tensor upstream = noise({batches, m, n}, 3);
    const std::vector<Numbers> expected = naive_layers(batches, m, k, n, inputs, upstream, false);
    compare([](In x) { return batched_matmul(x[0], x[1]); }, inputs, upstream, expected);
    if (batches == 1)
      compare([shape = Shape{k, n}](In x) { return matmul(x[0], reshape(x[1], shape)); }, inputs, upstream,
              expected);
  }
}

// Scores must not depend on how rows are batched for serving.
TEST(Products, ARowDoesNotDependOnItsNeighbours) {
  for (const double zeros : {0.0, 0.7}) {
    for (const Index n : {1, 70}) {
      const Tensor x = noise({50, 90}, 1, zeros), weights = noise({90, n}, 2), bias = noise({n}, 3);
      const Tensor all = linear(x, weights, bias).value();
      expect_same(linear(x.rows(8, 9), weights, bias).value(), all.rows(8, 9));
      expect_same(linear(x.rows(13, 50), weights, bias).value(), all.rows(13, 50));
    }
  }
}

TEST(Products, SeeWeightsThatChangedInPlace) {
  const Tensor x = noise({40, 70}, 1);
  Tensor weights = noise({70, 70}, 2);
  const Var before = matmul(x, weights);
  for (float& weight : weights.span<float>()) weight *= 2;
  expect_near(matmul(x, weights).value(), (before * 2).value());
}

TEST(Products, ReluDoesNotHideNan) {
  Tensor x = noise({20, 40}, 1, 0.7);
  x.data<float>()[3] = NAN;
  on_each_target([&] {
    EXPECT_TRUE(std::isnan(linear(x, noise({40, 40}, 2), {}, Activation::relu).value().data<float>()[0]));
    return std::vector<Tensor>();
  });
}

// `summed` gives FM's one value for an example instead of one for each pair.
std::vector<Numbers> naive_pairs(const Tensor& input, const Tensor& upstream, bool summed) {
  const Index fields = input.shape()[1], dim = input.shape()[2];
  const Numbers x = numbers(input), up = numbers(upstream);
  std::vector<Numbers> results{Numbers(up.size()), Numbers(x.size())};
  for (Index example = 0, pair = 0; example < input.shape()[0]; ++example) {
    for (Index a = example * fields; a < (example + 1) * fields; ++a) {
      for (Index b = example * fields; b < a; ++b, ++pair) {
        const Index out = summed ? example : pair;
        for (Index i = 0; i < dim; ++i) {
          results[0][out] += x[a * dim + i] * x[b * dim + i];
          results[1][a * dim + i] += up[out] * x[b * dim + i];
          results[1][b * dim + i] += up[out] * x[a * dim + i];
        }
      }
    }
  }
  return results;
}

TEST(Products, InteractionsAtAwkwardSizes) {
  for (const Index fields : {0, 1, 2, 7, 16, 17, 27, 33}) {
    for (const Index dim : {1, 3, 4, 8, 15, 16, 17, 32, 64, 70}) {
      SCOPED_TRACE(fmt::format("{} fields of {}", fields, dim));
      const Index examples = std::array{3, 0, 1, 18, 2}[(fields + dim) % 5];
      const DType dtype = dim == 15 ? DType::float64 : DType::float32;
      const Tensor x = noise({examples, fields, dim}, 1, 0.2, dtype);
      const Tensor each = noise({examples, 1}, 2, 0, dtype),
                   pairs = noise({examples, fields * (fields - 1) / 2}, 3, 0, dtype);
      compare([](In in) { return fm_interaction(in[0]); }, {x}, each, naive_pairs(x, each, true));
      compare([](In in) { return dot_interaction(in[0]); }, {x}, pairs, naive_pairs(x, pairs, false));
    }
  }
}

}  // namespace
}  // namespace shardgrad::test
