// Times ordinary ops on one thread, forward and backward, as scripts/peers/torch_ops.py does in PyTorch.

#include "shardgrad/autograd/ops.h"

#include <fmt/format.h>

#include <chrono>

using namespace shardgrad;

namespace {

using Inputs = const std::vector<Var>&;

void report(std::string_view name, const std::vector<Shape>& shapes, const std::function<Var(Inputs)>& op) {
  std::vector<Tensor> values;
  for (const Shape& shape : shapes) {
    const Random random(values.size());
    Index position = 0;
    for (float& value : values.emplace_back(Tensor::empty(shape)).span<float>())
      value = static_cast<float>(random.normal(position++));
  }
  auto fastest = std::chrono::duration<double, std::micro>::max();
  for (int round = 0; round < 15; ++round) {
    Tape tape(Random(), 0, Tape::Checking::unchecked);  // as in a trainer
    std::vector<Var> watched;
    for (const Tensor& value : values) watched.push_back(tape.watch(value));
    const auto start = std::chrono::steady_clock::now();
    const Var result = op(watched);
    tape.backward(result);
    fastest = std::min<decltype(fastest)>(fastest, std::chrono::steady_clock::now() - start);
  }
  fmt::print("{:32}{:8.0f} µs\n", name, fastest.count());
}

}  // namespace

int main() {
  const Shape cube{256, 50, 64}, matrices{256, 50, 50}, width{64};
  const Tensor labels = Tensor::full({256}, 3, DType::int64);
  const auto multiply = [](Inputs x) { return x[0] * x[1]; };
  report("multiply", {cube, cube}, multiply);
  report("multiply, broadcast on axis 1", {cube, {256, 1, 64}}, multiply);
  report("multiply, broadcast on axis 2", {cube, {256, 50, 1}}, multiply);
  report("sum over axis 1", {cube}, [](Inputs x) { return sum(x[0], {1}); });
  report("sum over axis 2", {cube}, [](Inputs x) { return sum(x[0], {2}); });
  report("max over axis 1", {cube}, [](Inputs x) { return max(x[0], {1}); });
  report("sigmoid", {cube}, [](Inputs x) { return sigmoid(x[0]); });
  report("tanh", {cube}, [](Inputs x) { return tanh(x[0]); });
  report("exp", {cube}, [](Inputs x) { return exp(x[0]); });
  report("softmax", {matrices}, [](Inputs x) { return softmax(x[0]); });
  report("layer_norm", {cube, width, width}, [](Inputs x) { return layer_norm(x[0], x[1], x[2]); });
  report("dropout", {cube}, [](Inputs x) { return dropout(x[0], 0.2); });
  report("transpose", {cube}, [](Inputs x) { return transpose(x[0]); });
  report("batched_matmul", {cube, {256, 64, 50}}, [](Inputs x) { return batched_matmul(x[0], x[1]); });
  report("concat", {cube, cube}, [](Inputs x) { return concat(x, 2); });
  report("softmax_cross_entropy", {{256, 2048}},
         [&](Inputs x) { return softmax_cross_entropy(x[0], labels); });
  report("gelu", {cube}, [](Inputs x) { return gelu(x[0]); });
  report("silu", {cube}, [](Inputs x) { return silu(x[0]); });
  report("softplus", {cube}, [](Inputs x) { return softplus(x[0]); });
  report("prelu", {cube, width}, [](Inputs x) { return prelu(x[0], x[1]); });
  report("clamp", {cube}, [](Inputs x) { return clamp(x[0], -1, 1); });
  report("where", {cube, cube}, [](Inputs x) { return where(x[0] > 0, x[0], x[1]); });
  report("log_softmax", {matrices}, [](Inputs x) { return log_softmax(x[0]); });
  report("logsumexp", {matrices}, [](Inputs x) { return logsumexp(x[0], {-1}); });
  report("l2_normalize", {cube}, [](Inputs x) { return l2_normalize(x[0]); });
}
