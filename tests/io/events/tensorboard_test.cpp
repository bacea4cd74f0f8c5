#include "shardgrad/io/tensorboard.h"

#include <fstream>

#include "shardgrad/dist/lookup.h"
#include "shardgrad/dist/store.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

TEST(TensorBoard, AGraphHoldsNoValues) {
  constexpr Index kDim = 64, kTableRows = (Index{1} << 30) / kDim / 4, kConstantRows = 300'000'000 / kDim / 4;
  const Scratch scratch;
  const VariableStore store(world());
  const Variable table =
      store.variable("huge/table", {kTableRows, kDim}, {.partitioner = fixed_shards(world().size())});
  const Tape tape;
  const Var row = embedding_lookup(table, Tensor::of<Index>({kTableRows - 1}));
  sum(row + Tensor::zeros({kConstantRows, kDim}));
  TensorBoard(scratch / "board", world()).graph(tape.graph());
  world().barrier();

  std::ifstream file(std::filesystem::directory_iterator(scratch / "board")->path());
  const std::string events(std::istreambuf_iterator<char>(file), {});
  EXPECT_LT(events.size(), 2000);
  EXPECT_THAT(events,
              testing::AllOf(testing::HasSubstr("huge/table"), testing::HasSubstr("embedding_lookup")));
}

}  // namespace
}  // namespace shardgrad::test
