// Products in bfloat16, beside sums that are worked out one term at a time.

#include "core/checks.h"
#include "shardgrad/autograd/ops.h"

namespace shardgrad::test {
namespace {

// Eight significant bits, ties to even, by arithmetic and not by bits.
float eight_bits(float value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return static_cast<float>(std::ldexp(std::nearbyint(fraction * 256) / 256, exponent));
}

// a[i, k] · b[k, j] + bias[j], where of each two terms the second is added first.
template <class Left, class Right>
Tensor product_by_hand(Index rows, Index depth, Index columns, Left a, Right b, const float* bias = nullptr) {
  Tensor out = Tensor::empty({rows, columns});
  for (Index at = 0; at < out.size(); ++at) {
    const Index i = at / columns, j = at % columns;
    float sum = bias == nullptr ? 0 : bias[j];
    for (Index pair = 0; pair < depth; pair += 2) {
      for (const Index k : {pair + 1, pair}) {
        if (k < depth) sum += eight_bits(a(i, k)) * eight_bits(b(k, j));
      }
    }
    out.data<float>()[at] = sum + 0;
  }
  return out;
}

TEST(Bf16Products, EqualTheSumByHandOnEveryTarget) {
  for (const Shape& sizes : {Shape{1, 1, 1}, Shape{7, 1, 5}, Shape{5, 33, 1}, Shape{1, 16, 17},
                             Shape{13, 31, 70}, Shape{67, 131, 99}}) {
    for (const double zeros : {0.0, 0.8}) {
      SCOPED_TRACE(fmt::format("{} with {} zeros", to_string(sizes), zeros));
      const Index m = sizes[0], k = sizes[1], n = sizes[2];
      const Tensor x = noise({m, k}, 1, zeros), w = noise({k, n}, 2), bias = noise({n}, 3),
                   upstream = noise({m, n}, 4, zeros);
      const auto entries = [](const Tensor& t) {
        return [&t](Index i, Index j) { return t.data<float>()[i * t.shape()[1] + j]; };
      };
      const auto turned = [&](const Tensor& t) {
        return [of = entries(t)](Index i, Index j) { return of(j, i); };
      };
      on_each_target([&] {
        Tape tape;
        const Var input = tape.watch(x), weights = tape.watch(w);
        const Var y = [&] {
          const PrecisionScope scope(Precision::bf16);
          return linear(input, weights, bias);
        }();
        tape.backward(y * upstream);
        expect_same(y.value(), product_by_hand(m, k, n, entries(x), entries(w), bias.data<float>()));
        expect_same(tape.gradient(input), product_by_hand(m, n, k, entries(upstream), turned(w)));
        expect_same(tape.gradient(weights), product_by_hand(k, m, n, turned(x), entries(upstream)));
        return std::vector{y.value()};
      });
    }
  }
}

TEST(Bf16Products, RoundTiesToEvenAndKeepWhatIsNotFinite) {
  const Tensor x = floats({5, 1}, {1 + 0x1p-8, 1 + 0x3p-8, 1e-39, HUGE_VAL, NAN});
  on_each_target([&] {
    const PrecisionScope scope(Precision::bf16);
    const Tensor y = matmul(x, floats({1, 1}, {0x1p20})).value();
    expect_same(y.rows(0, 4), floats({4, 1}, {0x1p20, 0x1p20 + 0x1p14, 0, HUGE_VAL}));
    EXPECT_TRUE(std::isnan(y.data<float>()[4]));
    return std::vector{y.rows(0, 4)};
  });
  EXPECT_EQ(matmul(x.rows(0, 1), floats({1, 1}, {1})).value().item(), 1 + 0x1p-8);
}

}  // namespace
}  // namespace shardgrad::test
