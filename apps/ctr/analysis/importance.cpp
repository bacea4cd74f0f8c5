#include "shardgrad/apps/ctr/analysis/importance.h"

#include "shardgrad/apps/ctr/network/label_losses.h"
#include "shardgrad/apps/ctr/network/mixed_rows.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/core/base/advice.h"

namespace shardgrad::ctr::detail {
namespace {

// Fixed, since the shuffled order depends on them.
constexpr Index kShuffledBlocks = 64;
constexpr Index kShuffledBlockRows = 256;

// A collective. Returns those of this rank's rows.
std::vector<LabelLoss> label_losses(Network& network, const Batch& batch) {
  const BatchOutputs outputs = network.evaluate(batch);
  const Task task = network.task_for("importance");
  std::vector<LabelLoss> losses;
  for (std::size_t b = 0; b < outputs.size(); ++b) {
    if (outputs[b].empty()) continue;
    for_each_label_loss(task, network.features().ndcg_at, batch.blocks()[b].examples,
                        outputs[b][network.label_output()].span<float>(),
                        [&](const LabelLoss& loss) { losses.push_back(loss); });
  }
  return losses;
}

}  // namespace

Importance measure_importance(Network& network, const Source& data, Index seed) {
  const Communicator& world = network.store().communicator();
  const DataSchema& schema = network.features().data;
  const Encoder encoder(schema, data, {.group = schema.targets.front().group});
  std::optional<RowGroups> groups;
  if (schema.targets.front().task == Task::ranking) groups.emplace(encoder, world);
  const Batching batching{data.size(), kShuffledBlocks * kShuffledBlockRows, kShuffledBlockRows};
  const BatchShape shape{batching.blocks(),
                         groups ? groups->most_rows(kShuffledBlockRows) : kShuffledBlockRows};
  // The donors come in an epoch's order, so from all over the data, even if that is sorted.
  std::vector<BlockStream> in_order, shuffled;
  for (Index block = 0; block < batching.blocks(); ++block) {
    in_order.emplace_back(data, batching, block, std::nullopt);
    shuffled.emplace_back(data, batching, block, Random(seed));
  }
  std::map<std::size_t, RowMean> rises;  // by column
  for (std::size_t c = 0; c < schema.columns.size(); ++c) {
    const Column& column = schema.columns[c];
    if (column.is_feature()) rises[c] = {};
  }

  RowMean loss;
  BadRowCount none_allowed;
  std::vector<Examples> own(batching.blocks()), donors(batching.blocks());
  for (Index step = 0; step < batching.steps(); ++step) {
    const Batch batch = network.prepare(shape, [&](Index block) {
      if (groups) {
        // A block of groups from all over the data gives its own rows as donors.
        const std::span<const Row> rows = groups->read(batching.block_rows(step, block), Random(seed));
        std::vector<Row> others;
        for (Index i = 0; i < std::ssize(rows); ++i)
          others.push_back(rows[permute(i, std::ssize(rows), Random(seed).fork(block))]);
        donors[block] = encoder.encode(others);
        return own[block] = groups->encode(rows);
      }
      donors[block] = encoder.encode(shuffled[block].read(0, step));
      own[block] = encoder.encode(in_order[block].read(0, step));
      std::ranges::copy(donors[block].bad, std::back_inserter(own[block].bad));
      return own[block];
    });
    none_allowed.add(bad_rows_in(batch), data, world);
    const std::vector<LabelLoss> before = label_losses(network, batch);
    for (const LabelLoss& row : before) loss.add(row.loss, row.weight);

    for (auto& [column, rise] : rises) {
      const Batch mixed = network.prepare(shape, [&, shuffled_column = column](Index block) {
        return with_features(own[block], network.features().inputs, [&](Index row, std::size_t c) {
          return ExampleAt{&(c == shuffled_column ? donors : own)[block], row};
        });
      });
      const std::vector<LabelLoss> after = label_losses(network, mixed);
      for (std::size_t row = 0; row < after.size(); ++row)
        rise.add(after[row].loss - before[row].loss, before[row].weight);
    }
  }
  world.together([&] { data.confirm_reads(); });

  loss.merge(world);
  if (loss.rows() < 2) refuse("`input` needs at least two rows that weigh more than 0");
  Importance result{schema.targets.front().task, groups ? data.size() : loss.rows(), loss.estimate().value};
  for (auto& [column, rise] : rises) {
    rise.merge(world);
    result.columns.push_back({schema.columns[column].name, rise.estimate()});
  }
  std::ranges::sort(result.columns, {}, [](const auto& each) {
    return std::pair(-each.loss_rise.value, std::string_view(each.name));
  });
  return result;
}

}  // namespace shardgrad::ctr::detail
