// One side of scripts/benchmarks/checkpoint-io: makes or restores one large table, and prints a line of JSON
// for each phase.

#include <chrono>
#include <ctime>
#include <fstream>

#include "shardgrad/dist/run.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/vectors.h"

namespace {

using namespace shardgrad;

constexpr Index kWidth = 64, kPieceRows = 4096;

// The script writes the same into its .npy file.
float expected(Index row, Index column) { return static_cast<float>(row % 65521 * kWidth + column); }

Index status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  Index kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

void measure(std::string_view phase, const Communicator& world, const std::function<void()>& work) {
  world.barrier();
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  work();
  world.barrier();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const double cpu = static_cast<double>(world.sum(std::clock() - cpu_start)) / CLOCKS_PER_SEC;
  const Index peak = world.max(status_bytes("VmHWM:")), resident = world.max(status_bytes("VmRSS:"));
  if (world.rank() != 0) return;
  fmt::print(R"({{"phase": "{}", "seconds": {}, "cpu": {}, "peak": {}, "resident": {}}}{})", phase,
             seconds.count(), cpu, peak, resident, '\n');
}

// The ranks take turns at pieces of rows; `visit` is a collective.
void for_each_piece(Index rows, const Communicator& world,
                    const std::function<void(const IndexedSlices&)>& visit) {
  for (Index round = 0; round < rows; round += kPieceRows * world.size()) {
    const Index first = round + kPieceRows * world.rank(),
                count = std::clamp<Index>(rows - first, 0, kPieceRows);
    Tensor ids = Tensor::empty({count}, DType::int64), values = Tensor::empty({count, kWidth});
    std::ranges::generate(ids.span<Index>(), [row = first]() mutable { return row++; });
    const std::span<float> out = values.span<float>();
    for (Index i = 0; i < count * kWidth; ++i) out[i] = expected(first + i / kWidth, i % kWidth);
    visit({ids, values});
  }
}

int benchmark(const std::vector<std::string>& words, const Communicator& world) {
  if (words.size() < 5)
    fail<InputError>("usage: table_io save|restore sharded|dynamic ROWS FOLDER [VECTORS]");
  const Index rows = std::stoll(words[3]);
  const VariableStore store(world, {.partitioner = fixed_shards(world.size())});
  const auto make = [&] {
    return words[2] == "dynamic" ? AnyVariable(store.dynamic_variable("table", kWidth))
                                 : AnyVariable(store.variable("table", {rows, kWidth}));
  };
  if (words[1] == "restore") {
    measure("restore", world, [&] { Checkpoint(words[4], world).load(store, "table"); });
  } else {
    const AnyVariable table = make();
    measure(words.size() > 5 ? "load" : "fill", world, [&] {
      if (words.size() > 5) {
        load_vectors(table, words[5]);
      } else {
        for_each_piece(rows, world, [&](const IndexedSlices& piece) { table.scatter_update(piece); });
      }
    });
    measure("save", world, [&] { save_checkpoint(store, words[4]); });
    return 0;
  }
  Index wrong = 0;
  for_each_piece(rows, world, [&](const IndexedSlices& piece) {
    const Tensor found = store.get("table").sparse_read(piece.indices);
    wrong += std::ranges::equal(found.span<float>(), piece.values.span<float>()) ? 0 : 1;
  });
  if (world.sum(wrong) > 0) fail("the restored table holds wrong values");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return run([&](const Communicator& world) { return benchmark({argv, argv + argc}, world); });
}
