// Sums that take bounded memory: of dense gradients, and of the pairs behind an AUC.
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "shardgrad/dist/exchange/auc.h"
#include "shardgrad/dist/exchange/tree_sum.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace detail;

float value_of(Index block) {
  return block % 5 == 3 ? 0 : std::ldexp(1.1F + static_cast<float>(block), static_cast<int>(block * 7 % 23));
}

float tree_of(Index begin, Index end) {
  if (end - begin == 1) return value_of(begin);
  Index left = 1;
  while (2 * left < end - begin) left *= 2;
  return tree_of(begin, begin + left) + tree_of(begin + left, end);
}

TEST(BlockSums, AddingEarlyAndInAnyOrderGivesTheTreesBits) {
  std::mt19937 random(1);
  for (const Index blocks : {1, 2, 7, 16, 37}) {
    for (const Index most_bytes : {Index{0}, BlockSums::kMostBytes}) {
      const Subtree mine{first_block(world().rank(), world().size(), blocks),
                         first_block(world().rank() + 1, world().size(), blocks)};
      std::vector<Index> order(mine.end - mine.begin);
      std::iota(order.begin(), order.end(), mine.begin);
      std::ranges::shuffle(order, random);
      BlockSums sums(blocks, mine, most_bytes);
      for (const Index block : order) {
        if (block % 10 != 8)
          sums.add(block, {value_of(block) == 0 ? Tensor() : Tensor::of<float>({value_of(block)})});
      }
      TreeSum tree;
      tree.add(Hops::of(world(), 1), sums, {{1, DType::float32}}, [](auto&&... /*no passengers*/) {});
      EXPECT_EQ(*reinterpret_cast<const float*>(tree.total(0)), tree_of(0, blocks)) << blocks << " blocks";
    }
  }
}

// By comparing every pair.
std::pair<double, double> auc_and_weight(const std::vector<Scored>& rows) {
  double ordered = 0, pairs = 0, weight = 0;
  for (const Scored& positive : rows) {
    weight += std::abs(positive.signed_weight);
    for (const Scored& negative : rows) {
      if (positive.signed_weight < 0 || negative.signed_weight > 0) continue;
      const double pair = -double{positive.signed_weight} * negative.signed_weight;
      pairs += pair;
      if (positive.score >= negative.score) ordered += positive.score > negative.score ? pair : pair / 2;
    }
  }
  return {pairs > 0 ? ordered / pairs : 0, pairs > 0 ? weight : 0};
}

TEST(AucCollector, RowsOnDiskGiveTheExactAuc) {
  std::mt19937 random(2);
  std::vector<Scored> all;
  std::map<Index, std::vector<Scored>> groups;
  AucCollector on_disk(37), in_memory;
  for (int i = 0; i < 1500; ++i) {
    const auto score = static_cast<float>(random() % 200);
    const Scored row{score, static_cast<float>(1 + random() % 4) *
                                (static_cast<float>(random() % 200) < score ? 1.0F : -1.0F)};
    const Index group = i % 2 == 0 ? 0 : static_cast<Index>(random() % 90) - 9;
    all.push_back(row);
    groups[group].push_back(row);
    // Unevenly, so that ranks have different numbers of chunks.
    const auto add_to = [&](detail::AucCollector& collector) {
      collector.add(row);
      collector.add(detail::RankedRow{group, row.score / 50 - 2, row.signed_weight > 0 ? 1.0F : 0.0F,
                                      std::abs(row.signed_weight)});
    };
    if (i * i % 7 % world().size() == world().rank()) add_to(on_disk);
    add_to(in_memory);
  }
  double weighted = 0, weights = 0;
  for (const auto& [group, rows] : groups) {
    const auto [auc, weight] = auc_and_weight(rows);
    weighted += auc * weight;
    weights += weight;
  }
  const std::optional<double> auc = on_disk.auc(world()), group_auc = on_disk.by_group(10, world()).auc;
  EXPECT_NEAR(auc.value(), auc_and_weight(all).first, 1e-12);
  EXPECT_NEAR(group_auc.value(), weighted / weights, 1e-12);
  EXPECT_EQ(auc, in_memory.auc({}));
  EXPECT_EQ(group_auc, in_memory.by_group(10, {}).auc);
}

}  // namespace
}  // namespace shardgrad::test
