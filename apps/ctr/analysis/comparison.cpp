#include "shardgrad/apps/ctr/analysis/comparison.h"

#include <bit>
#include <numeric>
#include <set>

#include "shardgrad/apps/ctr/network/label_losses.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kMostSlices = 1000;

// One block, as both models see it.
struct PairedBlock {
  const Examples& examples;
  const Tensor &old_outputs, &new_outputs;

  float label(Index row) const { return examples.targets[0].data<float>()[row]; }
  float old_output(Index row) const { return old_outputs.data<float>()[row]; }
  float new_output(Index row) const { return new_outputs.data<float>()[row]; }
};

class PairedScan {
 public:
  PairedScan(Contestant old_model, Contestant new_model, const std::string& group,
             std::vector<std::string> copy)
      : old_model_(old_model.network),
        new_model_(new_model.network),
        old_scan_(old_model.rows, old_model_.features().data, {.labels = Labels::optional, .group = group}),
        new_scan_(new_model.rows, new_model_.features().data,
                  {.group = group, .copy = std::move(copy), .copy_setting = "by"}) {
    old_scan_.keep_groups_whole(old_model_.store().communicator());
    new_scan_.keep_groups_whole(new_model_.store().communicator());
  }

  // A collective.
  void run(const std::function<void(const PairedBlock&)>& visit) {
    const Communicator& world = new_model_.store().communicator();
    const std::size_t old_output = old_model_.label_output(), new_output = new_model_.label_output();
    BadRowCount none_allowed;
    for (Index number = 0, count = new_scan_.batches(world); number < count; ++number) {
      const Batch batch = new_scan_.prepare(new_model_, number, none_allowed);
      const BatchOutputs news = new_model_.evaluate(batch);
      const BatchOutputs olds = old_model_.evaluate(old_scan_.prepare(old_model_, number, none_allowed));
      world.together([&] {
        for (std::size_t b = 0; b < news.size(); ++b) {
          if (!news[b].empty()) visit({batch.blocks()[b].examples, olds[b][old_output], news[b][new_output]});
        }
      });
    }
  }

 private:
  Network &old_model_, &new_model_;
  RowScan old_scan_, new_scan_;
};

// How one model's logits of one class are distributed, to three significant digits.
class LogitHistogram {
 public:
  void add(float logit) { ++counts_[bin_of(logit) + 1]; }

  // A collective, after which the counts are running totals.
  void merge(const Communicator& world) {
    world.sum(counts_);
    std::partial_sum(counts_.begin(), counts_.end(), counts_.begin());
  }

  // Ties count half.
  double share_below(float logit) const {
    const std::size_t bin = bin_of(logit);
    return static_cast<double>(counts_[bin] + counts_[bin + 1]) / static_cast<double>(2 * counts_.back());
  }

 private:
  static constexpr int kBits = 18;

  // The leading bits of a number that grows with the float.
  static std::size_t bin_of(float logit) {
    const auto bits = std::bit_cast<std::uint32_t>(logit + 0.0F);
    return (logit < 0 ? ~bits : bits | 0x80000000U) >> (32 - kBits);
  }

  std::vector<Index> counts_ = std::vector<Index>((std::size_t{1} << kBits) + 1);
};

// By label.
using ClassHistograms = std::array<LogitHistogram, 2>;

// DeLong's method: an AUC is the mean share of the other class that a row is ranked correctly against, so
// its variance is that of two means.
double auc_change_error(PairedScan& scan, ClassHistograms& olds, ClassHistograms& news,
                        const Communicator& world) {
  for (ClassHistograms* model : {&olds, &news}) {
    for (LogitHistogram& histogram : *model) histogram.merge(world);
  }
  std::array<RowMean, 2> changes;
  scan.run([&](const PairedBlock& block) {
    for (Index row = 0; row < block.examples.size; ++row) {
      const std::size_t own = block.label(row) > 0 ? 1 : 0, other = 1 - own;
      changes[own].add(
          news[other].share_below(block.new_output(row)) - olds[other].share_below(block.old_output(row)),
          block.examples.weight(row));
    }
  });
  for (RowMean& change : changes) change.merge(world);
  return std::hypot(changes[0].estimate().standard_error, changes[1].estimate().standard_error);
}

class SliceTable {
 public:
  // `copy` is a cell as `Examples::copies` has it.
  void add(std::string_view copy, double old_loss, double new_loss, double weight) {
    Sums& sums = by_value_[value_in(copy)];
    require_few();
    sums.old_loss.add(old_loss, weight);
    sums.change.add(new_loss - old_loss, weight);
  }

  // A collective.
  std::vector<Comparison::Slice> finish(const Communicator& world) {
    std::vector<char> mine;
    for (const auto& [value, sums] : by_value_)
      mine.insert(mine.end(), value.c_str(), value.c_str() + value.size() + 1);
    for (const std::vector<char>& values : world.all_gather(mine)) {
      for (std::size_t at = 0; at < values.size();)
        at += by_value_.try_emplace(&values[at]).first->first.size() + 1;
    }
    require_few();

    std::vector<Comparison::Slice> slices;
    for (auto& [value, sums] : by_value_) {
      sums.old_loss.merge(world);
      sums.change.merge(world);
      const double old_loss = sums.old_loss.estimate().value;
      const Estimate change = sums.change.estimate();
      slices.push_back({value, sums.change.rows(), old_loss, old_loss + change.value, change});
    }
    std::ranges::sort(slices, {}, [](const Comparison::Slice& each) {
      return std::pair(-each.examples, std::string_view(each.value));
    });
    return slices;
  }

 private:
  struct Sums {
    RowMean old_loss, change;
  };

  static std::string value_in(std::string_view copy) {
    const std::string_view cell = trim(copy.substr(0, copy.size() - 1));
    if (!cell.starts_with('"')) return std::string(cell.substr(0, cell.find('\0')));
    std::string value;
    for (std::size_t i = 1; i + 1 < cell.size() && cell[i] != '\0'; i += cell[i] == '"' ? 2 : 1)
      value += cell[i];
    return value;
  }

  void require_few() const {
    if (std::ssize(by_value_) > kMostSlices)
      refuse("`by`: the column has more than the limit of {} values", kMostSlices);
  }

  std::map<std::string, Sums> by_value_;
};

}  // namespace

Comparison compare(Contestant old_model, Contestant new_model, const std::string& slice_column) {
  const Communicator& world = new_model.network.store().communicator();
  const TargetSpec& label = new_model.network.features().data.targets.front();
  old_model.network.task_for("a comparison");
  new_model.network.task_for("a comparison");
  const Index ndcg_at = new_model.network.features().ndcg_at;
  if (const TargetSpec& old_label = old_model.network.features().data.targets.front();
      !label.means_the_same_as(old_label)) {
    fail<InputError>("the models do not predict the same: the old one has the label {}, and the new one {}",
                     describe(old_label), describe(label));
  }
  std::vector<std::string> copy;
  if (!slice_column.empty()) copy.push_back(slice_column);
  PairedScan scan(old_model, new_model, label.group, copy);

  Metrics old_metrics(label.task, ndcg_at), new_metrics(label.task, ndcg_at);
  RowMean loss_change;
  ClassHistograms old_logits, new_logits;
  SliceTable slices;
  scan.run([&](const PairedBlock& block) {
    const Examples& examples = block.examples;
    old_metrics.add(block.old_outputs, examples.targets[0], examples.weights, examples.groups);
    new_metrics.add(block.new_outputs, examples.targets[0], examples.weights, examples.groups);
    std::vector<double> old_losses(examples.size);
    for_each_label_loss(label.task, ndcg_at, examples, block.old_outputs.span<float>(),
                        [&](const LabelLoss& old) { old_losses[old.row] = old.loss; });
    for_each_label_loss(label.task, ndcg_at, examples, block.new_outputs.span<float>(),
                        [&](const LabelLoss& now) {
                          const auto [row, loss, weight] = now;
                          if (weight == 0) return;
                          loss_change.add(loss - old_losses[row], weight);
                          if (!copy.empty()) slices.add(examples.copies[row], old_losses[row], loss, weight);
                          old_logits[block.label(row) > 0 ? 1 : 0].add(block.old_output(row));
                          new_logits[block.label(row) > 0 ? 1 : 0].add(block.new_output(row));
                        });
  });
  loss_change.merge(world);
  if (loss_change.rows() < 2) refuse("`input` needs at least two rows that weigh more than 0");

  // One at a time: if a member's initializer throws, GCC 12 destroys the nested ones before it twice.
  Comparison result{.loss_change = loss_change.estimate()};
  result.old_model = {label.column, label.task, old_metrics.finish(world)};
  result.new_model = {label.column, label.task, new_metrics.finish(world)};
  result.slices = slices.finish(world);
  if (const std::optional<double> old_auc = result.old_model.scores.auc) {
    result.auc_change = Estimate{*result.new_model.scores.auc - *old_auc,
                                 auc_change_error(scan, old_logits, new_logits, world)};
  }
  return result;
}

}  // namespace shardgrad::ctr::detail
