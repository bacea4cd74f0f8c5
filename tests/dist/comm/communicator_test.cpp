// Collectives, and the metrics that are made of them.

#include "dist/tables.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/dist/layers.h"
#include "shardgrad/dist/metrics.h"

namespace shardgrad::test {
namespace {

// From 0 to 20 values, which tell who sent them to whom.
std::vector<Index> letter(int from, int to) {
  std::vector<Index> values((20 + 13 * from + 8 * to) % 21);
  std::iota(values.begin(), values.end(), 1000 * from + 100 * to);
  return values;
}

void check_collectives(const Communicator& ranks) {
  const int rank = ranks.rank(), size = ranks.size();
  std::vector<std::vector<Index>> outgoing(size), incoming;
  for (int peer = 0; peer < size; ++peer) outgoing[peer] = letter(rank, peer);
  ranks.all_to_all(outgoing, incoming);
  const std::vector<std::vector<Index>> gathered = ranks.all_gather(letter(rank, 0));
  for (int peer = 0; peer < size; ++peer) {
    EXPECT_EQ(incoming[peer], letter(peer, rank));
    EXPECT_EQ(gathered[peer], letter(peer, 0));
  }
  std::vector<Index> sums(20, rank + 1);
  ranks.sum(sums);
  EXPECT_EQ(sums, std::vector<Index>(20, size * (size + 1) / 2));
  EXPECT_EQ(ranks.min(rank == size - 1 ? INT64_MIN : 5), INT64_MIN);
  EXPECT_EQ(ranks.max(rank == size - 1 ? INT64_MAX : -5), INT64_MAX);
  EXPECT_EQ(ranks.broadcast(std::string(10 + rank, 'x'), size - 1), std::string(9 + size, 'x'));

  // Around a ring, which one rank makes with itself.
  std::vector<Index> sent(20, rank), received(20, -1);
  const int previous = (rank + size - 1) % size;
  const Communicator::Message out{(rank + 1) % size, std::as_writable_bytes(std::span(sent))};
  const Communicator::Message in{previous, std::as_writable_bytes(std::span(received))};
  ranks.exchange({&out, 1}, {&in, 1});
  EXPECT_EQ(received, std::vector<Index>(20, previous));
}

TEST(Communicator, CollectivesWorkOnEachRankCount) {
  on_each_rank_count(check_collectives);
  EXPECT_EQ(world().node().size(), world().size());
}

TEST(CommunicatorPitfall, LongMessagesGoInPieces) {
  Communicator limited = world();
  limited.set_message_limit(7);
  check_collectives(limited);
  on_each_kind(
      noise({20, 3}, 1),
      [](const VariableStore&, const AnyVariable& table) {
        expect_same(table.sparse_read(first_ids(20)), noise({20, 3}, 1));
      },
      limited);

  const Communicator part = limited.split(0);
  std::array<std::byte, 70> bytes{};
  const Index before = detail::profile.messages_sent;
  part.broadcast(bytes);
  EXPECT_EQ(detail::profile.messages_sent - before, part.size() == 1 ? 0 : part.rank() == 0 ? 11 : 1);
}

TEST(Communicator, TogetherThrowsTheLowestRanksErrorEverywhere) {
  const int first = world().size() / 2;
  const auto work = [&] {
    if (world().rank() >= first) fail<InputError>("from rank {}", world().rank());
  };
  EXPECT_THROW(world().together(work), InputError);
  expect_error({fmt::format("from rank {}", first)}, [&] { world().together(work); });
}

TEST(Communicator, RefusesMisuse) {
  expect_error({"colour", "-1"}, [] { world().split(is_last_rank() ? -1 : 0); });
  expect_error({"broadcast", "99"}, [] { world().broadcast("text", 99); });
  expect_error({"exchange", "99"},
               [] { world().exchange(std::vector<Communicator::Message>{{99, {}}}, {}); });
  expect_error({"limit", "not 0"}, [] { Communicator().set_message_limit(0); });
}

TEST(Communicator, SumOverRanksIsExact) {
  const Numbers terms{1e100, 1, -1e100, 2};
  EXPECT_EQ(sum_over_ranks(world(), world().rank() < 4 ? terms[world().rank()] : 0),
            world().size() < 3    ? 1e100
            : world().size() == 3 ? 1
                                  : 3);
}

Scores score(const Numbers& outputs, const Numbers& labels, Task task = Task::binary) {
  Metrics metrics(task);
  metrics.add(share_of(Tensor::of(outputs)), share_of(Tensor::of(labels)));
  return metrics.finish(world());
}

TEST(MetricsPitfall, AucIsOverAllRanks) {
  EXPECT_EQ(score({0.1, 0.2, 0.8, 0.9}, {0, 1, 0, 1}).auc, 0.75);
  EXPECT_EQ(score({0.3, 0.3, 0.3, 0.3, 0.3}, {0, 1, 0, 1, 1}).auc, 0.5);
}

TEST(MetricsPitfall, OneRowCountsOnceAndItsLossDoesNotOverflow) {
  const Scores scores = score({100}, {0});
  EXPECT_EQ(scores.examples, 1);
  EXPECT_DOUBLE_EQ(scores.loss, 100);
  EXPECT_FALSE(scores.auc || scores.group_auc || scores.calibration);
  EXPECT_EQ(score({}, {}).examples, 0);
}

TEST(Metrics, Regression) {
  const Scores scores = score({1, 2, 6}, {2, 0, 4}, Task::regression);
  EXPECT_EQ(scores.loss, 3);
  EXPECT_EQ(scores.calibration, 1.5);
  EXPECT_FALSE(scores.auc);
}

struct Rows {
  Numbers logits, labels, weights, groups;

  // By counting pairs, in one group or in all.
  double auc(std::optional<double> group) const {
    double ordered = 0, all = 0;
    for (std::size_t i = 0; i < logits.size(); ++i) {
      for (std::size_t j = 0; j < logits.size(); ++j) {
        if (labels[i] <= labels[j] || (group && (groups[i] != *group || groups[j] != *group))) continue;
        all += weights[i] * weights[j];
        ordered += weights[i] * weights[j] * (logits[i] > logits[j] ? 1 : logits[i] == logits[j] ? 0.5 : 0);
      }
    }
    return ordered / all;
  }

  Scores scores(const Communicator& ranks) const {
    const auto mine = [&](const Numbers& values) { return share_of(Tensor::of(values), ranks, 3); };
    Metrics metrics(Task::binary);
    metrics.add(mine(logits), mine(labels), mine(weights), mine(groups).cast(DType::int32));
    return metrics.finish(ranks);
  }
};

TEST(Metrics, EqualTheirDefinitionsOnEachRankCount) {
  Rows rows;
  double weight = 0, loss = 0, predicted = 0, clicked = 0;
  std::array<double, 5> group_weights{};
  for (int i = 0; i < 300; ++i) {
    const double logit = std::round(4 * Random(1).normal(i)) / 4, chance = 1 / (1 + std::exp(-logit));
    const bool label = i % 5 == 4 || Random(2).uniform(i) < chance;  // group 4 has one class
    const double own = static_cast<double>(Random(3).below(5, i)) / 2;
    rows.logits.push_back(logit);
    rows.labels.push_back(label ? 1 : 0);
    rows.weights.push_back(own);
    rows.groups.push_back(i % 5);
    group_weights[i % 5] += own;
    weight += own;
    loss -= own * std::log(label ? chance : 1 - chance);
    predicted += own * chance;
    clicked += label ? own : 0;
  }
  double group_auc = 0;
  for (int group = 0; group < 4; ++group)
    group_auc += rows.auc(group) * group_weights[group] / (weight - group_weights[4]);

  const auto summary = [](const Scores& scores) {
    double curve_clicks = 0;
    for (const CalibrationBin& bin : scores.calibration_curve) curve_clicks += bin.weight * bin.label;
    return Tensor::of<double>({scores.loss, scores.auc.value(), scores.group_auc.value(),
                               scores.calibration.value(), curve_clicks});
  };
  const Tensor alone = summary(rows.scores({}));
  expect_near(alone, {5}, {loss / weight, rows.auc({}), group_auc, predicted / clicked, clicked});
  on_each_rank_count([&](const Communicator& ranks) { expect_same(summary(rows.scores(ranks)), alone); });
}

TEST(Metrics, RefuseBadRowsOnEveryRank) {
  expect_error({"not finite", "1 rows"}, [] { score({0, 0, NAN}, {0, 1, 0}); });
  expect_error({"label -1", "from 0 to 1"}, [] { score({0, 0, 0}, {1, 1, -1}); });
  expect_error({"label nan"}, [] { score({0}, {NAN}, Task::regression); });
  expect_error({"weight -2"}, [] { Rows{{0}, {1}, {-2}, {0}}.scores(world()); });
  expect_error({"2 outputs"}, [] { Metrics(Task::binary).add(Tensor::zeros({2}), Tensor::zeros({3})); });
}

}  // namespace
}  // namespace shardgrad::test
