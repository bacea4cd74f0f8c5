#include "shardgrad/apps/ctr/search/cross_search.h"

#include <cmath>
#include <numeric>
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/core/rows/deduplicator.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kMostKeys = Index{1} << 23;
constexpr Index kMostPairRows = Index{1} << 28;  // pairs times rows
constexpr std::size_t kMostCrosses = 8, kMostParts = 3, kShortlist = 32;

using Parts = std::vector<int>;

// Training a model for each pair would take hours. Instead, each value of a cross corrects the model's output
// by one shrunken Newton step, taken from the value's other rows alone. So a cross of rare values gains
// nothing by luck.
class Corrections {
 public:
  struct Gain {
    double total = 0, squares = 0, shrinkage = 0;

    // A clear gain is only a lead, which training may still refute. The other rows of a value have trained
    // this row's model, so a useless cross loses on average.
    bool is_clear() const { return total > 1.25 * std::sqrt(squares); }
  };

  Corrections(const FieldKeys& fields, const HeldOut& rows, std::span<const float> outputs)
      : fields_(&fields),
        rows_(&rows),
        outputs_(outputs.begin(), outputs.begin() + std::ssize(fields.keys.front())) {
    // So that a regression's residuals are about as large as a binary label's.
    if (rows.task == Task::regression) unit_ = 2 * std::sqrt(std::max(rows.loss_of(outputs_), 1e-30));
    mean_weight_ = std::accumulate(rows.weights.begin(), rows.weights.begin() + size(), 0.0) /
                   static_cast<double>(size());
    take_slopes();
  }

  Index size() const { return std::ssize(outputs_); }

  Gain gain_of(const Parts& parts, Index rows) const {
    const Cells cells = cells_of(parts, rows);
    Gain best;
    for (const double shrinkage : {1.0, 5.0, 25.0}) {
      Gain gain{.shrinkage = shrinkage};
      for (Index row = 0; row < rows; ++row) {
        const double step = step_of(cells, row, shrinkage);
        const double saved = -step * (slopes_[row].first + slopes_[row].second * step / 2);
        gain.total += saved;
        gain.squares += saved * saved;
      }
      if (gain.total > best.total) best = gain;
    }
    return best;
  }

  void apply(const Parts& parts, double shrinkage) {
    const Cells cells = cells_of(parts, size());
    for (Index row = 0; row < size(); ++row)
      outputs_[row] += static_cast<float>(unit_ * step_of(cells, row, shrinkage));
    take_slopes();
  }

 private:
  struct Slopes {
    double first = 0, second = 0;
  };
  struct Cells {
    std::vector<std::uint32_t> of_row;
    std::vector<Slopes> sums;
  };

  void take_slopes() {
    slopes_.clear();
    for (Index row = 0; row < size(); ++row) {
      const double weight = rows_->weights[row] / mean_weight_, label = rows_->labels[row],
                   rate = logistic<double>(outputs_[row]);
      slopes_.push_back(rows_->task == Task::binary
                            ? Slopes{weight * (rate - label), weight * rate * (1 - rate)}
                            : Slopes{weight * (outputs_[row] - label) / unit_, weight});
    }
  }

  Cells cells_of(const Parts& parts, Index rows) const {
    std::vector<Index> keys(rows);
    for (const int field : parts) {
      for (Index row = 0; row < rows; ++row)
        keys[row] = static_cast<Index>(scramble(keys[row] ^ fields_->keys[field][row]));
    }
    thread_local Deduplicator distinct;
    distinct.reset(rows);
    Cells cells{std::vector<std::uint32_t>(rows)};
    distinct.add(keys, cells.of_row.data());
    cells.sums.resize(distinct.size());
    for (Index row = 0; row < rows; ++row) {
      cells.sums[cells.of_row[row]].first += slopes_[row].first;
      cells.sums[cells.of_row[row]].second += slopes_[row].second;
    }
    return cells;
  }

  double step_of(const Cells& cells, Index row, double shrinkage) const {
    const Slopes& sum = cells.sums[cells.of_row[row]];
    return std::clamp(-(sum.first - slopes_[row].first) / (sum.second - slopes_[row].second + shrinkage),
                      -2.0, 2.0);
  }

  const FieldKeys* fields_;
  const HeldOut* rows_;
  std::vector<float> outputs_;
  std::vector<Slopes> slopes_;
  double unit_ = 1, mean_weight_ = 1;
};

struct Contender {
  Parts parts;
  Corrections::Gain gain;
};

// Keeps the best few, in order.
void shortlist(std::vector<Contender>& all, const Corrections& corrections, Index rows, std::size_t most) {
  constexpr Index kBetweenStops = 256;
  for (Index first = 0; first < std::ssize(all); first += kBetweenStops) {
    check_stop();
    parallel_for(std::min(kBetweenStops, std::ssize(all) - first),
                 [&](Index i) { all[first + i].gain = corrections.gain_of(all[first + i].parts, rows); });
  }
  std::ranges::sort(all, [](const Contender& a, const Contender& b) {
    return std::tie(b.gain.total, a.parts) < std::tie(a.gain.total, b.parts);
  });
  all.resize(std::min(all.size(), most));
}

}  // namespace

FieldKeys::FieldKeys(const DataSchema& schema, Index rows)
    : names(Inputs(schema).fields),
      keys(names.size()),
      rows_left_(std::min(rows, kMostKeys / std::max<Index>(1, std::ssize(names)))) {}

void FieldKeys::add(const Examples& examples) {
  const Index rows = std::min(examples.size, rows_left_), count = std::ssize(keys);
  rows_left_ -= rows;
  for (Index row = 0; row < rows; ++row) {
    for (Index field = 0; field < count; ++field)
      keys[field].push_back(examples.keys.data<Index>()[row * count + field]);
  }
}

std::vector<std::string> find_crosses(const FieldKeys& fields, const HeldOut& rows,
                                      std::span<const float> outputs) {
  constexpr int kMostFields = 400;
  const int count = std::min(kMostFields, static_cast<int>(fields.names.size()));
  if (count < 2 || fields.keys.front().empty()) return {};
  Corrections corrections(fields, rows, outputs);
  std::vector<Contender> contenders;
  for (int a = 0; a < count; ++a) {
    for (int b = a + 1; b < count; ++b) contenders.push_back({{a, b}});
  }
  shortlist(contenders, corrections, std::min(corrections.size(), kMostPairRows / std::ssize(contenders)),
            kShortlist);

  std::vector<Parts> chosen;
  while (chosen.size() < kMostCrosses) {
    shortlist(contenders, corrections, corrections.size(), kShortlist);
    if (contenders.empty() || !contenders.front().gain.is_clear()) break;
    const Contender best = contenders.front();
    contenders.erase(contenders.begin());
    corrections.apply(best.parts, best.gain.shrinkage);
    chosen.push_back(best.parts);
    for (int field = 0; field < count && best.parts.size() < kMostParts; ++field) {
      Parts longer = best.parts;
      longer.insert(std::ranges::lower_bound(longer, field), field);
      const bool is_new = std::ranges::count(best.parts, field) + std::ranges::count(chosen, longer) +
                              std::ranges::count(contenders, longer, &Contender::parts) ==
                          0;
      if (is_new) contenders.push_back({longer});
    }
  }
  std::vector<std::string> crosses;
  for (const Parts& parts : chosen) {
    std::vector<std::string> names;
    for (const int field : parts) names.push_back(fields.names[field]);
    crosses.push_back(joined(names, ":"));
  }
  return crosses;
}

}  // namespace shardgrad::ctr::detail
