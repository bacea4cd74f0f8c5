#include "shardgrad/apps/ctr/checks/drift.h"

#include <cmath>
#include <unordered_set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

// The log likelihood ratio that counts as beyond chance, which reaches it about once in 8,000 tries.
constexpr double kLeastLogLikelihoodRatio = 9;
constexpr Index kFewestNumbers = 20;
constexpr double kScaleFactor = 3;
constexpr double kLengthFactor = 2;
constexpr double kRateFactor = 2;

double odds(double share) { return share / (1 - share); }

// A share of some number of independent draws.
struct Share {
  double value;
  Index draws;

  // Keeps the share off 0 and 1, since no sample shows that something never happens.
  double smoothed() const {
    return (value * static_cast<double>(draws) + 0.5) / (static_cast<double>(draws) + 1);
  }
};

// The likelihood-ratio test that two shares are draws from one.
bool is_beyond_chance(Share before, Share now) {
  const auto draws = [](Share share) { return static_cast<double>(share.draws); };
  const double both = (before.value * draws(before) + now.value * draws(now)) / (draws(before) + draws(now));
  const auto term = [](double seen, double expected) {
    return seen > 0 ? seen * std::log(seen / expected) : 0;
  };
  const auto log_ratio = [&](Share share) {
    return draws(share) * (term(share.value, both) + term(1 - share.value, 1 - both));
  };
  return log_ratio(before) + log_ratio(now) > kLeastLogLikelihoodRatio;
}

// Whether a share has fallen as far as from 100% to 80%, from 90% to 47%, or from 10% to 1%.
bool has_collapsed(Share before, Share now) {
  return now.value < 0.8 * before.value && 10 * odds(now.value) < odds(before.smoothed()) &&
         is_beyond_chance(before, now);
}

struct IdMatch {
  double share = 0;          // of the cells that hold one of the common ids
  double strange_share = 0;  // of those whose id is written unlike any in training
  std::string commonest_other;
};

IdMatch match_ids(const ColumnProfile& trained, const ColumnSample& sample) {
  const std::unordered_set<std::uint32_t> common(trained.common_ids.begin(), trained.common_ids.end());
  IdMatch match;
  Index known = 0, strange = 0, most_other = 0;
  for (const ColumnSample::Id& id : sample.ids) {
    strange += (shape_of(id.text) & trained.id_shapes) == 0 ? id.count() : 0;
    if (common.contains(id.hash)) {
      known += id.count();
    } else if (id.count() > most_other) {
      most_other = id.count();
      match.commonest_other = id.text;
    }
  }
  match.share = share_of(known, sample.ids_seen);
  match.strange_share = share_of(strange, sample.ids_seen);
  return match;
}

// Each of these says what is wrong with a column, or nothing.

std::string change_in_filling(const ColumnProfile& trained, const ColumnSample& sample) {
  const double filled = share_of(sample.filled, sample.rows);
  if (has_collapsed({trained.filled, trained.rows}, {filled, sample.rows}))
    return fmt::format("is empty in {:.0f}% of the rows, against {:.0f}% in training", 100 * (1 - filled),
                       100 * (1 - trained.filled));
  if (trained.filled < 0.01 && has_collapsed({1 - trained.filled, trained.rows}, {1 - filled, sample.rows})) {
    const bool is_misread = trained.role == Role::categorical && parse_number(sample.example);
    return fmt::format("was empty in training, and now holds values such as {} in {:.0f}% of the rows{}",
                       quote(sample.example), 100 * filled,
                       is_misread ? "; it is read as categories, even if they are numeric" : "");
  }
  const double nonzero = share_of(std::ssize(sample.numbers), sample.rows);
  if (trained.nonzero > 0 && 10 * nonzero < trained.nonzero && sample.rows >= kFewestNumbers &&
      is_beyond_chance({trained.nonzero, trained.rows}, {nonzero, sample.rows}))
    return fmt::format("is 0 or empty in {:.0f}% of the rows, against {:.0f}% in training",
                       100 * (1 - nonzero), 100 * (1 - trained.nonzero));
  return "";
}

std::string change_in_scale(const ColumnProfile& trained, const ColumnSample& sample) {
  const bool has_enough = std::ssize(sample.numbers) >= kFewestNumbers &&
                          trained.nonzero * static_cast<double>(trained.rows) >= kFewestNumbers;
  if (!has_enough || (trained.moves_on && sample.rises)) return "";
  const std::vector<float>& old = trained.quantiles;
  const double low = quantile_of(sample.numbers, 0.25), median = quantile_of(sample.numbers, 0.5),
               high = quantile_of(sample.numbers, 0.75);
  // The rows of one user or one hour may all hold one rare value.
  const double reach = kScaleFactor * std::max({old[4] - old[0], std::abs(old[0]), std::abs(old[4])});
  if (low == high && low >= old[0] - reach && low <= old[4] + reach) return "";
  const auto is_far_above = [](std::array<double, 3> now, std::array<double, 3> before) {
    return before[0] > 0 && now[0] > kScaleFactor * before[0] && now[1] > kScaleFactor * before[1] &&
           now[2] > kScaleFactor * before[2];
  };

  const std::array<double, 3> now{low, median, high}, before{old[1], old[2], old[3]};
  const bool is_rescaled = is_far_above(now, before) || is_far_above(before, now);
  const double margin = (old[4] - old[0]) / 2;
  const bool is_out_of_range = median > old[4] + margin || median < old[0] - margin;
  const double spread = high - low, old_spread = old[3] - old[1];
  const bool is_respread = old[1] < 0 && old_spread > 0 &&
                           (spread > kScaleFactor * old_spread || kScaleFactor * spread < old_spread);
  if (!is_rescaled && !is_out_of_range && !is_respread) return "";
  return fmt::format(
      "has another scale: half of its numbers, such as {:g}, lie from {:g} to {:g}, against {:g} to {:g} in "
      "training",
      median, low, high, old[1], old[3]);
}

std::string change_in_length(const ColumnProfile& trained, const ColumnSample& sample) {
  if (trained.length == 0 || sample.filled < kFewestNumbers) return "";
  const double length = sample.mean_length();
  if (length < kLengthFactor * trained.length && kLengthFactor * length > trained.length) return "";
  return fmt::format("has lists of {:.1f} ids on average, such as {}, against {:.1f} in training", length,
                     quote(sample.example), trained.length);
}

std::string change_in_ids(const ColumnProfile& trained, const ColumnSample& sample, DataUse use) {
  if (sample.ids.empty()) return "";
  const IdMatch match = match_ids(trained, sample);
  // A catalogue turns over, and new ids that look like the old ones are what training is for.
  constexpr double kStrangeShare = 0.1, kLeastKept = 0.1;
  if (match.strange_share < kStrangeShare &&
      (trained.moves_on || (use == DataUse::training && match.share > kLeastKept * trained.common_share)))
    return "";
  // An id counts at most twice, or one user's 500 candidates would be 500 proofs that users are unknown.
  const Index draws = std::min(sample.ids_seen, 2 * std::ssize(sample.ids));
  if (!has_collapsed({trained.common_share, std::llround(trained.filled * static_cast<double>(trained.rows))},
                     {match.share, draws}))
    return "";
  return fmt::format(
      "has unknown ids, such as {}: {:.1f}% are not among the training data's common ones, where {:.1f}% "
      "were expected",
      quote(match.commonest_other), 100 * (1 - match.share), 100 * (1 - trained.common_share));
}

std::string change_in(const ColumnProfile& trained, const ColumnSample& sample, DataUse use) {
  if (trained.rows == 0 || sample.rows == 0) return "";
  // What was the same all day, such as the weekday, may be anything on the next.
  if (use == DataUse::training && trained.is_constant && sample.filled == sample.rows) return "";
  for (const std::string& change : {change_in_filling(trained, sample), change_in_scale(trained, sample),
                                    change_in_ids(trained, sample, use), change_in_length(trained, sample)}) {
    if (!change.empty()) return change;
  }
  return "";
}

// Whether a changed column now holds what another held in training.
bool looks_like(const ColumnProfile& other, const ColumnSample& sample) {
  if (!sample.ids.empty() && !other.common_ids.empty())
    return other.common_share > 0 && 2 * match_ids(other, sample).share > other.common_share;
  if (other.quantiles.empty() || sample.numbers.empty()) return false;
  const float median = quantile_of(sample.numbers, 0.5);
  return median >= other.quantiles[1] && median <= other.quantiles[3];
}

std::string change_in_label(const LabelSample& before, const LabelSample& now, const TargetSpec& target) {
  // Labels that are all the same are placeholders, or get a message of their own.
  if (before.rows == 0 || now.rows < kFewestNumbers || now.deviation == 0) return "";
  if (target.task != Task::binary) {
    const bool has_moved = std::abs(now.mean - before.mean) > before.deviation ||
                           now.deviation > kScaleFactor * before.deviation ||
                           kScaleFactor * now.deviation < before.deviation;
    if (!has_moved) return "";
    return fmt::format(
        "has a mean of {:.4g} and a deviation of {:.4g}, against {:.4g} and {:.4g} in training", now.mean,
        now.deviation, before.mean, before.deviation);
  }
  const double factor = odds(now.mean) / odds(before.mean);
  if ((factor < kRateFactor && kRateFactor * factor > 1) ||
      !is_beyond_chance({before.mean, before.rows}, {now.mean, now.rows}))
    return "";
  return advice(
      "is positive in {:.3g}% of the rows, against {:.3g}% in training; if training data keeps only some "
      "negatives, give `negative_rate`",
      100 * now.mean, 100 * before.mean);
}

}  // namespace

void warn_of_drift(const DataProfile& trained, const DataSample& sample, const DataSchema& schema,
                   const Source& data, DataUse use) {
  constexpr std::size_t kMostReported = 10;
  struct Change {
    const Column* column;
    const ColumnProfile* profile;
    std::string text;
  };
  std::vector<Change> changes;
  for (const Column& column : schema.columns) {
    const auto found = trained.columns.find(lower(column.name));
    if (found == trained.columns.end() || found->second.role != column.role) continue;
    if (std::string text = change_in(found->second, sample.columns.at(found->first), use); !text.empty())
      changes.push_back({&column, &found->second, std::move(text)});
  }

  const std::size_t others = data.parts().size() - 1;
  const std::string place =
      data.parts()[0].name + (others == 0 ? "" : fmt::format(" and {} more file(s)", others));
  for (std::size_t i = 0; i < std::min(changes.size(), kMostReported); ++i) {
    const Change& change = changes[i];
    const auto source = std::ranges::find_if(changes, [&](const Change& other) {
      return &other != &change && looks_like(*other.profile, sample.columns.at(lower(change.column->name)));
    });
    warn(fmt::format("{}: column {} {}{}", place, quote(change.column->name), change.text,
                     source == changes.end()
                         ? ""
                         : fmt::format("; it looks like column {}, so the columns may have shifted",
                                       quote(source->column->name))));
  }
  if (changes.size() > kMostReported)
    warn(fmt::format("{}: {} more columns have changed", place, changes.size() - kMostReported));
  const TargetSpec& target = schema.targets.front();
  if (const std::string change = change_in_label(trained.label, sample.label, target); !change.empty())
    warn(fmt::format("{}: the label {} {}", place, quote(target.column), change));
}

bool could_be_feature(const RowSample& sample, const std::string& name) {
  constexpr Index kRowsSeen = 256;
  const Source& data = sample.source();
  std::unordered_set<std::string> values;
  Index rows = 0;
  bool has_fractions = false;
  const auto add_run = [&](std::span<const Row> run) {
    for (const Row& row : run) {
      const std::vector<std::string>& names = data.parts()[row.part].names;
      const auto at = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
      const Cells cells = data.cells(row);
      if (at == names.size() || std::holds_alternative<Malformed>(cells)) continue;
      NumberText buffer;
      const std::string_view value = spelled(cell_at(cells, at), buffer);
      has_fractions = has_fractions || (parse_number(value) && !whole_number(value, false));
      values.emplace(value);
      ++rows;
    }
  };
  sample.for_each_run(add_run, kRowsSeen);
  return values.size() > 1 && (has_fractions || std::ssize(values) < rows);
}

std::map<std::string, std::string> new_columns(const Source& data, const DataSchema& schema,
                                               const std::vector<std::string>& expected) {
  std::unordered_set<std::string> known;
  for (const Column& column : schema.columns) known.insert(lower(column.name));
  for (const std::string& name : expected) known.insert(lower(name));
  std::map<std::string, std::string> found;
  for (const Part& part : data.parts()) {
    for (const std::string& name : part.names) {
      if (known.insert(lower(name)).second && !is_unnamed(name)) found[name] = part.name;
    }
  }
  return found;
}

}  // namespace shardgrad::detail
