// Rows are counted by training a table in a store of its own: the gradient of a key is the tally of its rows,
// in the place of their slice. The block step thus gives the same bits on any ranks, and the growth limits
// act as on any table.

#include "shardgrad/apps/ctr/statistics/counting.h"

#include "shardgrad/core/base/stop.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kCountedPieceRows = 4096;

// A row of the table that is trained.
struct Counts {
  std::array<Tally, kSlices> slices;
  Tally earlier;
};
constexpr Index kCountsWidth = sizeof(Counts) / sizeof(float);

struct CountedBlock {
  Tensor keys, tallies;

  // Each block stands for one example, so the step's mean is the sum over the number of blocks.
  static Index size() { return 1; }
};

template <class T>
std::span<T> rows_as(const Tensor& rows) {
  return {reinterpret_cast<T*>(const_cast<float*>(rows.data<float>())),
          static_cast<std::size_t>(rows.shape()[0])};
}

void take_earlier_totals(const DynamicVariable& totals, float factor, const DynamicVariable& counts) {
  counts.table()->communicator().together([&] {
    totals.table()->for_each_piece({.piece_rows = kCountedPieceRows}, [&](const Piece& piece) {
      const Tensor rows = Tensor::zeros({piece.ids.size(), kCountsWidth});
      for (auto row = rows_as<Counts>(rows).begin(); const Tally& total : rows_as<Tally>(piece.columns[0]))
        (row++)->earlier = {total.rows * factor, total.labels * factor};
      counts.table()->load({piece.ids, {rows}, piece.usage});
    });
  });
}

// Older totals fade only as far as keeps them at about eight times the new rows.
float fading_of(const StatisticTables& tables, Index rows) {
  constexpr double kMostFading = 1.0 / 8;
  const Tensor key_of_all = Tensor::of(std::vector{tables.seeds.back() & ~Index{1}});
  const double before = tables.totals.sparse_read(key_of_all).data<float>()[0];
  return static_cast<float>(1 - std::min(kMostFading, static_cast<double>(rows) / (before + 1)));
}

// Whether most rare values have just the tally that they had already. The new rows are then the earlier ones,
// changed in a column so that they were not recognised, and the earlier totals hold their labels.
bool repeats_earlier_rows(const DynamicVariable& counts, float fading) {
  constexpr Index kFewestValues = 50;
  std::array<Index, 2> rare_and_same{};
  const Communicator& world = counts.table()->communicator();
  world.together([&] {
    counts.table()->for_each_piece({.piece_rows = kCountedPieceRows}, [&](const Piece& piece) {
      for (const auto& [slices, earlier] : rows_as<Counts>(piece.columns[0])) {
        if (std::ranges::count(slices, 0.0F, &Tally::rows) != kSlices - 1) continue;
        const Tally now = std::ranges::max(slices, {}, &Tally::rows);
        const auto is_same = [&](float a, float b) { return std::abs(a * fading - b) <= std::abs(b) / 16; };
        ++rare_and_same[0];
        rare_and_same[1] += is_same(now.rows, earlier.rows) && is_same(now.labels, earlier.labels) ? 1 : 0;
      }
    });
  });
  world.sum(rare_and_same);
  return rare_and_same[1] >= kFewestValues && 2 * rare_and_same[1] > rare_and_same[0];
}

DynamicVariable count_rows(const StatisticTables& tables, const VariableStore& model, const SlicedRows& rows,
                           EarlierTotals earlier) {
  const Communicator& world = model.communicator();
  const VariableStore store(world, {.step = model.step()});
  const DynamicVariable counts = store.dynamic_variable(tables.totals.name(), kCountsWidth, tables.limits);
  const BatchShape shape{rows.batching.blocks(), rows.batching.block_size};

  const float fading = earlier == EarlierTotals::faded ? fading_of(tables, rows.batching.rows) : 1;
  if (earlier != EarlierTotals::dropped) take_earlier_totals(tables.totals, fading, counts);

  Optimizer adder(store, Sgd{static_cast<double>(shape.blocks)});
  BlockStep step(store);
  for (Index number = 0; number < rows.batching.steps(); ++number) {
    world.together(check_stop);
    const auto batch = step.prepare(shape, [&](Index block, const Declaration& ids) {
      const Examples examples = rows.examples_of(number, block);
      const CountedBlock counted{tables.keys_of(examples), Tensor::zeros({examples.size, kCountsWidth})};
      for (Index e = 0; e < examples.size; ++e) {
        const float weight = examples.weight(e);
        rows_as<Counts>(counted.tallies)[e].slices[examples.slices[e] % kSlices] = {
            -weight, -weight * examples.targets.front().data<float>()[e]};
      }
      ids.add(counts, counted.keys);
      return counted;
    });
    step.train(batch, adder, [&](const CountedBlock& block) {
      return sum(embedding_lookup_sum(counts, block.keys) * block.tallies);
    });
  }
  if (earlier == EarlierTotals::faded && !rows.is_ordered && repeats_earlier_rows(counts, fading))
    return count_rows(tables, model, rows, EarlierTotals::dropped);
  return counts;
}

// The rows of one of a model's tables, from a piece of the counts.
template <class Row>
class Rewritten {
 public:
  void add(const Piece& counts, Index i, const Row& row) {
    keys_.push_back(counts.ids.data<Index>()[i]);
    usage_.push_back(counts.usage.data<std::int32_t>()[i]);
    rows_.push_back(row);
  }

  void load_into(const DynamicVariable& table) const {
    const Tensor rows = Tensor::empty({std::ssize(rows_), table.dim()});
    std::ranges::copy(rows_, rows_as<Row>(rows).begin());
    table.table()->load({Tensor::of(keys_), {rows}, Tensor::of(usage_)});
  }

 private:
  std::vector<Index> keys_;
  std::vector<std::int32_t> usage_;
  std::vector<Row> rows_;
};

void rewrite(const StatisticTables& tables, const Piece& piece, bool is_ordered, bool rewrites_totals) {
  Rewritten<Tally> totals;
  Rewritten<std::array<Tally, kSlices>> slices;
  for (Index i = 0; i < piece.ids.size(); ++i) {
    const Counts& counts = rows_as<Counts>(piece.columns[0])[i];
    // Only by adding, since a difference of floats would keep a trace of the row's own label.
    std::array<Tally, kSlices> seen;
    Tally total = counts.earlier, later;
    for (int s = 0; s < kSlices; ++s) total = (seen[s] = total) + counts.slices[s];
    bool is_read = false;
    for (int s = kSlices - 1; s >= 0; --s) {
      if (!is_ordered) seen[s] = seen[s] + later;
      later = later + counts.slices[s];
      // A row of weight 0 teaches nothing, whatever it sees.
      is_read = is_read || (counts.slices[s].rows > 0 && seen[s].rows > 0);
    }
    if (is_read) slices.add(piece, i, seen);
    if ((piece.ids.data<Index>()[i] & 1) == 0) totals.add(piece, i, total);
  }
  slices.load_into(tables.slices);
  if (rewrites_totals) totals.load_into(tables.totals);
}

}  // namespace

void count_statistics(const Features& features, const SlicedRows& rows, EarlierTotals earlier) {
  std::vector<DynamicVariable> counts;
  for (const StatisticTables& tables : features.statistics)
    counts.push_back(count_rows(tables, features.store, rows, earlier));
  const StopScope not_stoppable;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const StatisticTables& tables = features.statistics[i];
    const bool is_frozen = features.frozen.contains(tables.totals.name());
    features.store.update([&] {
      tables.slices.clear();
      if (!is_frozen) tables.totals.clear();
      features.store.communicator().together([&] {
        counts[i].table()->for_each_piece({.piece_rows = kCountedPieceRows}, [&](const Piece& piece) {
          rewrite(tables, piece, rows.is_ordered, !is_frozen);
        });
      });
    });
  }
}

}  // namespace shardgrad::ctr::detail
