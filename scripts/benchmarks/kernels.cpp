// Micro-benchmarks of the kernels and the hash table, on one thread. SHARDGRAD_KERNELS forces a target.

#include <benchmark/benchmark.h>

#include <cstdlib>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/core/rows/key_index.h"

namespace {

using namespace shardgrad;
using namespace shardgrad::detail;

constexpr Index kBlock = 256, kFields = 26, kDim = 16, kIds = kBlock * kFields;

Tensor random_tensor(const Shape& shape, Index percent_nonzero = 100) {
  Tensor tensor = Tensor::empty(shape);
  const Random random(shape.size());
  for (Index i = 0; i < tensor.size(); ++i) {
    const bool kept = static_cast<Index>(random.below(100, i, 1)) < percent_nonzero;
    tensor.data<float>()[i] = kept ? static_cast<float>(random.normal(i)) : 0;
  }
  return tensor;
}

enum class Pass : std::uint8_t { forward, input_gradient, weight_gradient };

// One of a layer's three products. FLOP counts the terms that are skipped too.
void layer(benchmark::State& state, Pass pass) {
  const Index in = state.range(0), out = state.range(1), percent = state.range(2);
  const Tensor x = random_tensor({kBlock, in}, pass == Pass::forward ? percent : 100);
  const Tensor w = random_tensor({in, out}), dy = random_tensor({kBlock, out}, percent);
  const Strided<float> inputs{x.data<float>(), in, 1}, weights{w.data<float>(), out, 1};
  const Strided<float> upstream{dy.data<float>(), out, 1};
  Tensor result = Tensor::empty({std::max(in, kBlock), std::max(in, out)});
  auto* to = result.data<float>();
  const std::array<Product<float>, 3> products{{{kBlock, in, out, inputs, weights, to},
                                                {kBlock, out, in, upstream, weights.transposed(), to},
                                                {in, kBlock, out, inputs.transposed(), upstream, to}}};
  while (state.KeepRunning()) multiply(products[static_cast<std::size_t>(pass)]);
  state.counters["FLOP"] = {static_cast<double>(2 * kBlock * in * out),
                            benchmark::Counter::kIsIterationInvariantRate};
}

// The type of `run` has another name in later releases of the library.
constexpr auto kLayerSizes = [](auto* run) {
  run->ArgNames({"in", "out", "nonzero%"})->Unit(benchmark::kMicrosecond);
  for (const auto& [in, out] : {std::pair(429, 256), std::pair(128, 64)}) {
    for (const int percent : {100, 50, 15}) run->Args({in, out, percent});
  }
};
BENCHMARK_CAPTURE(layer, forward, Pass::forward)->Apply(kLayerSizes);
BENCHMARK_CAPTURE(layer, input_gradient, Pass::input_gradient)->Apply(kLayerSizes);
BENCHMARK_CAPTURE(layer, weight_gradient, Pass::weight_gradient)->Apply(kLayerSizes);

void interaction(benchmark::State& state, Var (*op)(const Var&)) {
  const Tensor x = random_tensor({kBlock, kFields, kDim});
  while (state.KeepRunningBatch(kBlock)) {
    Tape tape;
    tape.backward(op(tape.watch(x)));
  }
}
BENCHMARK_CAPTURE(interaction, fm_per_example, fm_interaction);
BENCHMARK_CAPTURE(interaction, dot_per_example, dot_interaction);

// Cheap enough not to hide what is measured.
std::uint64_t draw(Index number, Index bound) { return scale_to(scramble(number), bound); }

void gather_per_row(benchmark::State& state) {
  Tensor table = Tensor::full({state.range(0), 2 * kDim}, 1), out = Tensor::empty({kIds, kDim});
  std::vector<std::uint32_t> rows(kIds);
  for (Index drawn = 0; state.KeepRunningBatch(kIds);) {
    for (std::uint32_t& row : rows) row = draw(++drawn, state.range(0));
    gather_rows({table.bytes(), 2 * kDim, kDim, DType::float32}, rows, out.bytes());
  }
}
BENCHMARK(gather_per_row)->Arg(2'000)->Arg(4'000'000);

void deduplicate_per_id(benchmark::State& state) {
  std::vector<Index> ids(kIds);
  for (Index i = 0; i < kIds; ++i) ids[i] = static_cast<Index>(scramble(draw(i, kIds / 2)));
  std::vector<std::uint32_t> numbers(kIds);
  Deduplicator distinct;
  while (state.KeepRunningBatch(kIds)) {
    distinct.reset(kIds);
    distinct.add(ids, numbers.data());
  }
}
BENCHMARK(deduplicate_per_id);

KeyIndex index_of(Index keys) {
  KeyIndex index(0, kSectors);
  for (Index key = 0; key < keys; ++key) {
    index.prefetch(scramble(key + 16));
    index.insert({scramble(key), 1, 0});
  }
  return index;
}

void table_insert_per_key(benchmark::State& state) {
  while (state.KeepRunningBatch(state.range(0))) benchmark::DoNotOptimize(index_of(state.range(0)).size());
}
BENCHMARK(table_insert_per_key)->Arg(2'000'000);

// A fifth of the keys are absent.
void table_find_per_key(benchmark::State& state) {
  const KeyIndex index = index_of(state.range(0));
  std::vector<std::uint64_t> hashes(kIds);
  std::vector<KeyIndex::Entry*> entries(kIds);
  std::vector<std::uint32_t> rows(kIds);
  for (Index drawn = 0; state.KeepRunningBatch(kIds);) {
    for (std::uint64_t& hash : hashes) hash = scramble(draw(++drawn, state.range(0) * 5 / 4));
    index.find_all(hashes, rows.data(), entries.data());
  }
}
BENCHMARK(table_find_per_key)->Arg(100'000)->Arg(2'000'000)->Arg(20'000'000);

}  // namespace

int main(int argc, char** argv) {
  if (const char* target = std::getenv("SHARDGRAD_KERNELS")) force_target(target);
  benchmark::Initialize(&argc, argv);
  benchmark::AddCustomContext("kernels", current_target());
  benchmark::RunSpecifiedBenchmarks();
}
