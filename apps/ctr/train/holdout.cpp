// Each row has a rank: its time, a hash of its group, or of its number. A large sample gives the ranks
// between which rows are held out, and one pass over the data then marks them. Rows of one rank stay
// together.

#include "shardgrad/apps/ctr/train/holdout.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/train/known_rows.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/encode/row_groups.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/kinds/time.h"
#include "shardgrad/io/schema/time_columns.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kRankedRows = Index{1} << 18;

// With more than two thirds of the rows held out, too few would be left to learn from.
bool leaves_enough(Index held, Index rows) { return 3 * held <= 2 * rows; }

std::optional<std::uint64_t> group_of(const Cell& cell) {
  NumberText buffer;
  const std::string_view text = id_token(spelled(cell, buffer), cell.decimal_comma);
  return is_surely_missing(text) ? std::nullopt : std::optional(hash_text(text));
}

// The column whose values each fill one short run of rows, and the longest runs of all such.
std::string sessions_or_random(const RowSample& sample, const DataSchema& schema) {
  constexpr Index kFewestRuns = 50, kLongestMeanRun = 64, kMostCells = Index{1} << 20;
  struct Runs {
    ColumnSurvey::Tally values;  // one for each run
    std::optional<std::uint64_t> last;
    Index breaks = 0;
  };
  std::vector<Runs> columns(schema.columns.size());
  Index rows = 0, neighbours = 0, last_row = -2;
  const ColumnReader reader(sample.source(), schema, Labels::optional);
  const auto add_run = [&](std::span<const Row> run) {
    for (const Row& row : run) {
      const bool follows = std::exchange(last_row, row.number) + 1 == row.number;
      ++rows;
      neighbours += follows ? 1 : 0;
      reader.read({&row, 1}, [&](int c, const Cell& cell) {
        if (schema.columns[c].role != Role::categorical && schema.columns[c].role != Role::whole) return;
        const std::optional<std::uint64_t> group = group_of(cell);
        if (group == std::exchange(columns[c].last, group) && group) return;
        columns[c].breaks += follows ? 1 : 0;
        if (group) columns[c].values.hashes.push_back(*group);
      });
    }
  };
  sample.for_each_run(add_run, std::min(RowSample::kMostRows, kMostCells / std::ssize(columns)));
  int best = -1;
  for (int c = 0; c < std::ssize(columns); ++c) {
    auto& [values, last, breaks] = columns[c];
    if (values.count() < kFewestRuns || 3 * breaks > 2 * neighbours || kLongestMeanRun * breaks < neighbours)
      continue;
    // A sample shows a smaller share of returns than the whole data has.
    const Index returns = values.count() - values.distinct();
    if (10 * returns * sample.source().size() <= values.count() * rows &&
        (best < 0 || breaks < columns[best].breaks))
      best = c;
  }
  return best < 0 ? HoldoutBy::random : schema.columns[best].name;
}

class Ranker {
 public:
  Ranker(const Source& data, const DataSchema& schema, const std::string& by, const KnownRows& known)
      : schema_(&schema),
        known_(&known),
        reader_(data, schema, Labels::required),
        time_(schema.row_time()),
        is_tail_(by == HoldoutBy::tail),
        column_(is_tail_ || by == HoldoutBy::random ? -1 : schema.require(by, setting("holdout_by"))) {}

  // Nothing for a row that is never held out.
  std::optional<double> operator()(const Row& row) const {
    std::optional<double> time;
    std::optional<std::uint64_t> group;
    reader_.read({&row, 1}, [&](int c, const Cell& cell) {
      if (c == time_) time = time_in(cell, schema_->columns[c].time.value());
      if (c == column_ && c != time_) group = group_of(cell);
    });
    if (known_->holds(row.number, time)) return std::nullopt;
    if (column_ >= 0 && column_ == time_) return time;
    return is_tail_ ? static_cast<double>(row.number)
                    : static_cast<double>(group.value_or(scramble(~row.number)));
  }

 private:
  const DataSchema* schema_;
  const KnownRows* known_;
  ColumnReader reader_;
  int time_;
  bool is_tail_;
  int column_;
};

// Of ranks from high to low: the edge between two different ones that is nearest to `place`.
Index edge_near(const std::vector<double>& ranks, Index place) {
  if (place <= 0 || place >= std::ssize(ranks)) return std::clamp<Index>(place, 0, std::ssize(ranks));
  const auto ties = std::ranges::equal_range(ranks, ranks[place], std::greater());
  const Index before = ties.begin() - ranks.begin(), after = ties.end() - ranks.begin();
  // A day's file may spill a few rows into the next date, which are too few to validate on.
  return 4 * before >= place && place - before <= after - place ? before : after;
}

class Chooser {
 public:
  Chooser(const RowSample& sample, const DataSchema& schema, const KnownRows& known,
          const Communicator& world)
      : sample_(sample), schema_(schema), known_(known), world_(world), rows_(sample.source().size()) {}

  Holdout by_share(double share, const std::string& by, Index fold) {
    const auto count_of = [&](Index rows) {
      return std::max<Index>(1, std::llround(share * static_cast<double>(rows)));
    };
    if (count_of(rows_) >= rows_)
      refuse("{} rows are too few to hold some out for validation; give `eval`, `epochs` or `steps`", rows_);
    if (!known_.any() && (by == HoldoutBy::random || by == HoldoutBy::tail))
      return {{rows_, count_of(rows_), by == HoldoutBy::tail, fold}};
    rank_sample(by);
    if (ranks_.empty() && known_.any()) return {{rows_}, true};
    const Index count = count_of(sampled_);
    const Index first = takes_newest(by, schema_) ? 0 : fold % std::llround(1 / share) * count;
    const Index begin = edge_near(ranks_, first), end = edge_near(ranks_, first + count);
    if (begin < end && (leaves_enough(end - begin, sampled_) || end - begin <= count + sampled_ / 10))
      return mark(by, begin, end < std::ssize(ranks_) ? ranks_[end] : -HUGE_VAL);
    if (by == HoldoutBy::random || !takes_newest(by, schema_))
      refuse("`holdout_by`: column {} has too few different values to hold out that share", quote(by));
    std::string other;
    world_.together([&] { other = sessions_or_random(sample_, schema_); });
    Holdout instead = by_share(share, other, fold);
    instead.note = "most rows have the same time, so " +
                   (instead.note.empty() ? "random ones are held out" : instead.note);
    return instead;
  }

  // Nothing if the span covers most of the data.
  std::optional<Holdout> by_span(double seconds, const std::string& by) {
    rank_sample(by);
    if (ranks_.empty()) return std::nullopt;
    const double cut = without_strays(std::vector(ranks_.rbegin(), ranks_.rend())).back() - seconds;
    const Index held = std::ranges::lower_bound(ranks_, cut, std::greater()) - ranks_.begin();
    return leaves_enough(held, sampled_) ? std::optional(mark(by, 0, cut)) : std::nullopt;
  }

 private:
  void rank_sample(const std::string& by) {
    ranks_.clear();
    sampled_ = 0;
    world_.together([&] {
      const Ranker rank_of(sample_.source(), schema_, by, known_);
      const auto add = [&](std::span<const Row> run) {
        for (const Row& row : run) {
          if (const std::optional<double> rank = rank_of(row)) ranks_.push_back(*rank);
        }
        sampled_ += std::ssize(run);
        return true;
      };
      sample_.for_each_run(add, kRankedRows);
      if (sampled_ < rows_) scan_rows(sample_.source(), {rows_ - 1, rows_}, add);
    });
    std::ranges::sort(ranks_, std::greater());
  }

  Holdout mark(const std::string& by, Index begin, double above) const {
    const Ranker rank_of(sample_.source(), schema_, by, known_);
    const double up_to = begin == 0 ? HUGE_VAL : ranks_[begin];
    Holdout chosen{RowChoice::where(sample_.source(), world_,
                                    [&](const Row& row) {
                                      const std::optional<double> rank = rank_of(row);
                                      return rank > above && rank <= up_to;
                                    }),
                   known_.any() && 10 * std::ssize(ranks_) < 9 * sampled_};
    chosen.note = fmt::format("{} rows are held out", chosen.rows.count);
    if (by != HoldoutBy::random && by != HoldoutBy::tail) {
      const std::optional<TimeSpec>& time = schema_.columns[schema_.find(by)].time;
      chosen.note += (takes_newest(by, schema_) ? ", the latest by " : ", in whole groups of ") + quote(by);
      if (time && time->is_of_row && time->format != TimeFormat::count && std::isfinite(above))
        chosen.note += ": those after " + time_in_words(above);
    }
    if (chosen.meets_known_rows)
      chosen.note += "; an earlier run has trained on some of the data, but on none of these";
    return chosen;
  }

  const RowSample& sample_;
  const DataSchema& schema_;
  const KnownRows& known_;
  const Communicator& world_;
  Index rows_;
  Index sampled_ = 0;
  std::vector<double> ranks_;  // of the sampled rows that may be held out, from high to low
};

// A group goes with its first row. Evenly spaced rows might meet all first rows or none, so groups are spaced
// instead.
Holdout in_whole_groups(const Holdout& chosen, const Source& data, const DataSchema& schema,
                        const Communicator& world) {
  const std::string& column = schema.targets.front().group;
  if (column.empty() || chosen.rows.count == 0) return chosen;
  const Encoder encoder(schema, data, {.group = column});
  const RowGroups groups(encoder, world);
  RowChoice rows = groups.where([&](Index /*group*/, Index first) {
    return (chosen.rows.marks || chosen.rows.tail) && chosen.rows.holds(first);
  });
  if (rows.count == 0 && !chosen.meets_known_rows) {
    const RowChoice spaced{
        groups.size(),
        std::max<Index>(1, static_cast<Index>(Wide(groups.size()) * chosen.rows.count / data.size())), false,
        chosen.rows.fold};
    rows = groups.where([&](Index group, Index /*first*/) { return spaced.holds(group); });
  }
  if (rows.count == data.size())
    refuse("`group_by`: column {} has too few groups to hold some out; give `eval`, `epochs` or `steps`",
           quote(column));
  return {rows, chosen.meets_known_rows,
          fmt::format("{} rows are held out, in whole groups of {}", rows.count, quote(column))};
}

}  // namespace

// A tenth of the rows, but no more than tell models apart well enough.
double usual_holdout(Index rows) { return std::min(0.1, 200'000 / static_cast<double>(rows)); }

bool takes_newest(const std::string& by, const DataSchema& schema) {
  return by == HoldoutBy::tail || (schema.row_time() >= 0 && schema.find(by) == schema.row_time());
}

std::string usual_holdout_by(const TrainConfig::Validation& given, const RowSample& sample,
                             const DataSchema& schema) {
  if (const int time = schema.row_time(); time >= 0 && !given.fold) {
    const std::vector<double> times = row_times(sample, schema);
    const bool is_span = given.holdout && !given.holdout->span.empty();
    if (is_span ||
        (!times.empty() && leaves_enough(std::ranges::count(times, times.back()), std::ssize(times))))
      return schema.columns[time].name;
  }
  return sessions_or_random(sample, schema);
}

static Holdout hold_out_rows(TrainConfig& config, bool has_eval, const RowSample& sample,
                             const DataSchema& schema, std::span<const RowPrints> earlier,
                             const Communicator& world) {
  TrainConfig::Validation& settings = config.validation;
  const Index rows = sample.source().size();
  if (config.stops_early() && !has_eval) unless_set(settings.holdout, usual_holdout(rows));
  if (settings.holdout.value_or(0) == 0) return {{rows}};
  if (!settings.holdout_by)
    world.together([&] { settings.holdout_by = usual_holdout_by(settings, sample, schema); });
  const std::string& by = settings.holdout_by.value();
  const auto& [share, span] = settings.holdout.value();
  const bool is_by_time = by != HoldoutBy::tail && takes_newest(by, schema);
  if (is_by_time && settings.fold > 0)
    refuse(
        "`fold` does not go with holding out the latest rows; pass `holdout_by random`, or name a column of "
        "groups");

  const KnownRows known(sample, schema, earlier, world);
  Chooser chooser(sample, schema, known, world);
  if (span.empty()) return chooser.by_share(share, by, settings.fold.value_or(0));
  const std::string wanted = advice("`holdout {}`", span);
  require_dates(schema, wanted);
  if (!is_by_time) refuse("{} takes the latest rows, so `holdout_by` must name the column of `time`", wanted);
  if (std::optional<Holdout> chosen = chooser.by_span(seconds_in(span).value(), by))
    return *std::move(chosen);
  // A span that suited the first month is inherited by each single day.
  if (!config.run.continue_from)
    refuse("`holdout {}` would hold out over two thirds of the rows; give a shorter span, or a share", span);
  return chooser.by_share(usual_holdout(rows), by, 0);
}

Holdout hold_out(TrainConfig& config, bool has_eval, const RowSample& sample, const DataSchema& schema,
                 std::span<const RowPrints> earlier, const Communicator& world) {
  return in_whole_groups(hold_out_rows(config, has_eval, sample, schema, earlier, world), sample.source(),
                         schema, world);
}

}  // namespace shardgrad::ctr::detail
