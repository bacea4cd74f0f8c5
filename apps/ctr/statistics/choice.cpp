// Training a model for each pair of fields would take hours. Instead, each value corrects a simple model by
// one shrunken Newton step, which it takes from the slices that its row may see. So rare values gain nothing
// by luck, and with a time a cross must hold for later rows. A value's rarity is a second signal.
//
// A single field is chosen if its rare values say much, since vectors learn the common ones as well. Then all
// single fields correct the model, and the best cross in turn, until none is clearly better than chance. The
// first few crosses bring in their extensions by a third field.

#include "shardgrad/apps/ctr/statistics/choice.h"

#include <numeric>

#include "shardgrad/apps/ctr/network/blueprint.h"
#include "shardgrad/apps/ctr/network/statistic_tables.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/core/rows/deduplicator.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kMostSampledRows = Index{1} << 17, kMostSampledKeys = Index{1} << 22;
constexpr Index kMostPairRows = Index{1} << 24;  // pairs times rows, in the first look at them

// Numbers the distinct values of some rows from 0.
struct Values {
  Values() = default;
  explicit Values(std::span<const Index> keys) : of_row(keys.size()) {
    thread_local Deduplicator distinct;
    distinct.reset(std::ssize(keys));
    distinct.add(keys, of_row.data());
    count = distinct.size();
  }

  std::vector<std::uint32_t> of_row;
  Index count = 0;
};

// Rows in the order of their slices.
struct SampledRows {
  std::vector<Values> fields;
  std::vector<float> labels, weights;
  std::array<Index, kSlices + 1> starts{};
};

SampledRows sample_rows(const RowSample& sample, const Encoder& encoder, int fields,
                        const std::function<bool(Index)>& is_trained) {
  struct Run {
    Examples examples;
    std::vector<Index> keys;  // by field, then example
  };
  struct Sampled {
    const Index* keys;
    Index stride;
    float label, weight;
  };
  std::vector<std::vector<Index>> keys;
  std::array<std::vector<Sampled>, kSlices> slices;
  const auto encode = [&](std::span<const Row> rows) {
    Run run{encoder.encode(rows, is_trained)};
    run.keys.reserve(fields * run.examples.size);
    for (int f = 0; f < fields; ++f) {
      for (Index e = 0; e < run.examples.size; ++e) run.keys.push_back(value_key(run.examples, e, f));
    }
    return run;
  };
  const auto add = [&](Run& run) {
    const Examples& examples = run.examples;
    const Index* first = keys.emplace_back(std::move(run.keys)).data();
    for (Index e = 0; e < examples.size; ++e)
      slices.at(examples.slices[e] % kSlices)
          .push_back(
              {first + e, examples.size, examples.targets.front().data<float>()[e], examples.weight(e)});
  };
  sample.map_runs(encode, add, std::min(kMostSampledRows, kMostSampledKeys / fields));
  SampledRows rows{.fields = std::vector<Values>(fields)};
  for (int s = 0; s < kSlices; ++s) {
    std::ranges::transform(slices[s], std::back_inserter(rows.labels), &Sampled::label);
    std::ranges::transform(slices[s], std::back_inserter(rows.weights), &Sampled::weight);
    rows.starts[s + 1] = std::ssize(rows.labels);
  }
  parallel_for(fields, [&](Index f) {
    std::vector<Index> column;
    column.reserve(rows.labels.size());
    for (const std::vector<Sampled>& slice : slices) {
      for (const Sampled& row : slice) column.push_back(row.keys[f * row.stride]);
    }
    rows.fields[f] = Values(column);
  });
  return rows;
}

struct Contender {
  std::vector<int> fields;
  double merit = 0;                 // the standard errors by which it predicts what is left
  double rare_merit = 0;            // the same for its rare values alone
  std::array<double, 2> factors{};  // the best on its first two `Signals`
};

// What a value tells a row: a Newton step, how much rarer it is than those of the row's slice, and the step
// again, fading as the value gets common.
using Signals = std::array<float, 3>;

class Corrections {
 public:
  Corrections(const SampledRows& rows, Task task, bool is_ordered)
      : rows_(rows), task_(task), is_ordered_(is_ordered), labels_(rows.labels) {
    const double weight = std::accumulate(rows.weights.begin(), rows.weights.end(), 1e-9);
    const double mean =
        std::inner_product(labels_.begin(), labels_.end(), rows.weights.begin(), 0.0) / weight;
    const double rate = std::clamp(mean, 1e-6, 1 - 1e-6);
    outputs_.assign(labels_.size(),
                    task == Task::binary ? static_cast<float>(std::log(rate / (1 - rate))) : 0);
    if (task != Task::binary) {
      double squares = 1e-30;
      for (const float label : labels_) squares += (label - mean) * (label - mean);
      const double deviation = std::sqrt(squares / static_cast<double>(labels_.size()));
      for (float& label : labels_) label = static_cast<float>((label - mean) / deviation);
    }
    correct([](Index /*row*/) { return 0.0F; });
  }

  Index size() const { return std::ssize(outputs_); }

  // From about the first `most_rows / kSlices` rows of each slice.
  void judge(Contender& contender, Index most_rows, Signals* kept = nullptr) const {
    std::array<double, 3> along{}, bend{1e-9, 1e-9, 1e-9}, noise = bend;
    for_each_step(contender.fields, most_rows, [&](Index row, Signals signals) {
      if (kept != nullptr) kept[row] = signals;
      for (int i = 0; i < 3; ++i) {
        along[i] += signals[i] * slopes_[row].error;
        bend[i] += signals[i] * signals[i] * slopes_[row].bend;
        noise[i] += signals[i] * signals[i] * slopes_[row].noise;
      }
    });
    along[0] = std::max(along[0], 0.0);
    contender.rare_merit = along[2] / std::sqrt(noise[2]);
    contender.merit = std::sqrt(along[0] * along[0] / noise[0] + along[1] * along[1] / noise[1]);
    contender.factors = {std::min(along[0] / bend[0], 1.0), std::clamp(along[1] / bend[1], -2.0, 2.0)};
  }

  // Judges it on all rows, and gives what `apply` needs.
  std::vector<Signals> judge_fully(Contender& contender) const {
    std::vector<Signals> signals(size());
    judge(contender, size(), signals.data());
    return signals;
  }

  void apply(const Contender& contender, const std::vector<Signals>& signals, double share) {
    correct([&](Index row) {
      return static_cast<float>(
          share * (contender.factors[0] * signals[row][0] + contender.factors[1] * signals[row][1]));
    });
  }

  // Takes out what vectors will learn well anyway: the effects of a field's common values.
  void fit_common_values(const Values& field) {
    constexpr float kShrinkage = 10;
    std::vector<std::array<float, 2>> sums(field.count, {0, kShrinkage});
    for (Index row = 0; row < size(); ++row) {
      sums[field.of_row[row]][0] += slopes_[row].error;
      sums[field.of_row[row]][1] += slopes_[row].bend;
    }
    correct([&](Index row) {
      return std::clamp(sums[field.of_row[row]][0] / sums[field.of_row[row]][1], -1.0F, 1.0F);
    });
  }

 private:
  struct Slopes {
    float error, bend, noise;
  };

  // Adds to each row's output, and takes the slopes there.
  template <class Change>
  void correct(const Change& change) {
    constexpr Index kRowsPerTask = 2048;
    slopes_.resize(size());
    parallel_for_small<kRowsPerTask>(size(), [&](Index row) {
      outputs_[row] += change(row);
      const float weight = rows_.weights[row], rate = logistic(outputs_[row]);
      const float error = labels_[row] - (task_ == Task::binary ? rate : outputs_[row]);
      const float bend = task_ == Task::binary ? rate * (1 - rate) : 1;
      // The mean of the expected and the seen, since a few odd labels must not look like evidence.
      slopes_[row] = {weight * error, weight * bend, weight * weight * (bend + error * error) / 2};
    });
  }

  template <class Visit>
  void for_each_step(const std::vector<int>& fields, Index most_rows, Visit visit) const {
    constexpr float kFewRows = 16;
    std::array<RowRange, kSlices> slices;
    const bool is_one_field = fields.size() == 1 && most_rows >= size();
    std::vector<Index> keys;
    for (int s = 0; s < kSlices; ++s) {
      const Index begin = rows_.starts[s],
                  count = (rows_.starts[s + 1] - begin) * std::min(most_rows, size()) / size();
      slices[s] = {begin, begin + count};
      if (is_one_field) continue;
      keys.resize(keys.size() + count);
      for (const int f : fields) {
        const Values& field = rows_.fields[f];
        for (Index i = 0; i < count; ++i)
          (keys.end() - count)[i] = (keys.end() - count)[i] * field.count + field.of_row[begin + i];
      }
    }
    const Values crossed(keys);
    const Values& values = is_one_field ? rows_.fields[fields[0]] : crossed;
    // Such as an item with its title: one of the fields says it all.
    const auto says_it_all = [&](int f) { return rows_.fields[f].count == values.count; };
    if (fields.size() > 1 && most_rows >= size() && std::ranges::any_of(fields, says_it_all)) return;
    std::vector<std::array<float, 3>> sums(values.count);
    const auto add = [&](RowRange slice, const std::uint32_t* value, float sign) {
      for (Index row = slice.begin; row < slice.end; ++row, ++value) {
        sums[*value][0] += sign * slopes_[row].error;
        sums[*value][1] += sign * slopes_[row].bend;
        sums[*value][2] += sign;
      }
    };
    for (const std::uint32_t* first = values.of_row.data(); const RowRange& slice : slices) {
      if (!is_ordered_) add(slice, first, 1);
      first += slice.end - slice.begin;
    }
    for (const std::uint32_t* first = values.of_row.data(); const RowRange& slice : slices) {
      if (!is_ordered_) add(slice, first, -1);
      const auto rarity = [](float rows) { return 2 / (2 + rows); };
      float usual = 0;
      for (const std::uint32_t value : std::span(first, slice.end - slice.begin))
        usual += rarity(sums[value][2]);
      usual /= static_cast<float>(std::max<Index>(1, slice.end - slice.begin));
      for (Index row = slice.begin; row < slice.end; ++row) {
        const auto [error, bend, rows] = sums[first[row - slice.begin]];
        const float step = std::clamp(error / (bend + 1), -2.0F, 2.0F);
        visit(row, {step, rarity(rows) - usual, step * kFewRows / (kFewRows + rows)});
      }
      add(slice, first, 1);
      first += slice.end - slice.begin;
    }
  }

  const SampledRows& rows_;
  Task task_;
  bool is_ordered_;
  std::vector<float> labels_, outputs_;
  std::vector<Slopes> slopes_;
};

bool is_better(const Contender& a, const Contender& b) {
  return std::tie(b.merit, a.fields) < std::tie(a.merit, b.fields);
}

// Keeps the best few, in order.
void keep_best(std::vector<Contender>& all, const Corrections& corrections, Index rows, std::size_t most) {
  check_stop();
  parallel_for(std::ssize(all), [&](Index i) { corrections.judge(all[i], rows); });
  std::ranges::sort(all, is_better);
  all.resize(std::min(all.size(), most));
}

// The standard errors that a merit needs, so that a statistic is not luck and gains enough to pay for its
// time.
double least_merit(double against_luck, double for_each_row, const Corrections& corrections) {
  return std::max(against_luck, for_each_row * std::sqrt(corrections.size()));
}

std::vector<Contender> best_crosses(const std::vector<Contender>& singles, Corrections& corrections,
                                    Index most) {
  constexpr std::size_t kShortlist = 64, kMostExtended = 4, kExtensions = 3;
  // A cross is taken out only in part, since several views of one effect together estimate it better.
  constexpr double kShareTakenOut = 0.1;
  std::vector<Contender> contenders, chosen;
  for (std::size_t a = 0; a < singles.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const auto [first, second] = std::minmax(singles[a].fields[0], singles[b].fields[0]);
      contenders.push_back({{first, second}});
    }
  }
  const double least = least_merit(2 * std::sqrt(std::log(20 + contenders.size())), 0.02, corrections);
  if (contenders.size() > kShortlist)
    keep_best(contenders, corrections, kMostPairRows / std::ssize(contenders), kShortlist);
  keep_best(contenders, corrections, corrections.size(), kShortlist);
  while (std::ssize(chosen) < most && !contenders.empty() && contenders.front().merit > least) {
    // Merits mostly fall as others are chosen, so only the leader is judged again.
    Contender leader = contenders.front();
    contenders.erase(contenders.begin());
    const std::vector<Signals> signals = corrections.judge_fully(leader);
    if (leader.merit <= least || (!contenders.empty() && is_better(contenders.front(), leader))) {
      contenders.insert(std::ranges::lower_bound(contenders, leader, is_better), leader);
      continue;
    }
    corrections.apply(chosen.emplace_back(leader), signals, kShareTakenOut);
    if (leader.fields.size() > 2 || chosen.size() > kMostExtended) continue;
    std::vector<Contender> longer;
    for (const Contender& single : singles) {
      std::vector<int> fields = leader.fields;
      fields.insert(std::ranges::lower_bound(fields, single.fields[0]), single.fields[0]);
      if (std::ranges::count(leader.fields, single.fields[0]) +
              std::ranges::count(chosen, fields, &Contender::fields) +
              std::ranges::count(contenders, fields, &Contender::fields) ==
          0)
        longer.push_back({fields});
    }
    keep_best(longer, corrections, corrections.size(), kExtensions);
    contenders.insert(contenders.end(), longer.begin(), longer.end());
    std::ranges::sort(contenders, is_better);
  }
  return chosen;
}

// On large data they cost much and gain little. Hashed tables were chosen for their fixed size, which
// statistics would undo. Their part of `max_keys` must hold all values, since partial counts would only cost
// vectors their rows.
Index most_statistics(const TrainConfig& config, Index rows) {
  if (*config.model.tables == TableKind::sharded) return 0;
  const Index most = rows > 500'000 ? 8 : 32, keys = *config.growth.max_keys;
  if (keys == 0) return most;
  return std::min(most, keys / kKeysForEachOfStatistics / rows);
}

}  // namespace

std::vector<std::string> usual_statistics(const TrainConfig& config, const RowSample& sample,
                                          const Encoder& encoder, bool is_ordered,
                                          const std::function<bool(Index)>& is_trained) {
  constexpr std::size_t kMostCrossedFields = 64;
  constexpr Index kFewestValues = 100;
  const DataSchema& schema = encoder.schema();
  const Inputs inputs(schema);
  std::vector<std::string> names = inputs.fields;
  names.insert(names.end(), inputs.lists.begin(), inputs.lists.end());
  const Index most = most_statistics(config, sample.source().size());
  if (names.empty() || most < 1 || schema.targets.front().task == Task::multiclass) return {kNoStatistics};
  const SampledRows rows = sample_rows(sample, encoder, static_cast<int>(names.size()), is_trained);
  if (rows.labels.empty()) return {kNoStatistics};
  Corrections corrections(rows, schema.targets.front().task, is_ordered);

  std::vector<Contender> singles, chosen;
  for (int f = 0; f < std::ssize(names); ++f) {
    if (rows.fields[f].count > 1) singles.push_back({{f}});
  }
  // Buckets that tell all of a column's whole numbers apart are those numbers again.
  for (const Inputs::Slots& slots : inputs.slots) {
    if (slots.id >= 0 && slots.bucket >= 0 && rows.fields[slots.id].count <= rows.fields[slots.bucket].count)
      std::erase_if(singles, [&](const Contender& single) { return single.fields[0] == slots.bucket; });
  }
  keep_best(singles, corrections, corrections.size(), kMostCrossedFields);
  for (const Contender& single : singles) {
    if (rows.fields[single.fields[0]].count >= kFewestValues && 2 * std::ssize(chosen) < most &&
        single.rare_merit > least_merit(3, 0.05, corrections))
      chosen.push_back(single);
  }
  for (const Contender& single : singles) corrections.fit_common_values(rows.fields[single.fields[0]]);
  // Those that explain nothing more are found on all threads, since the others have to take turns.
  constexpr double kMeritToCorrect = 2;
  std::vector<Contender> correcting = singles;
  parallel_for(std::ssize(correcting),
               [&](Index i) { corrections.judge(correcting[i], corrections.size()); });
  for (Contender& single : correcting) {
    if (single.merit >= kMeritToCorrect) corrections.apply(single, corrections.judge_fully(single), 0.5);
  }
  std::ranges::copy(best_crosses(singles, corrections, most - std::ssize(chosen)),
                    std::back_inserter(chosen));

  std::vector<std::string> statistics;
  for (const Contender& each : chosen) {
    std::vector<std::string> parts;
    for (const int f : each.fields) parts.push_back(names[f]);
    statistics.push_back(joined(parts, ":"));
  }
  if (statistics.empty()) return {kNoStatistics};
  return statistics;
}

}  // namespace shardgrad::ctr::detail
