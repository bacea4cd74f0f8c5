// The first model learns from all rows before the first period. Each period is scored by that model, and by
// the one that has been continued on the periods before it, which is then continued on this one too.

#include "shardgrad/apps/ctr/analysis/backtest.h"

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/run_data.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/kinds/time.h"
#include "shardgrad/io/schema/time_columns.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr double kMostPeriods = 1000;

// A run's progress and its introduction would bury the periods' own lines.
class QuietObserver final : public Observer {
 public:
  explicit QuietObserver(Observer& outer) : outer_(&outer) {}

  bool stop_requested() noexcept override { return outer_->stop_requested(); }

 private:
  Observer* outer_;
};

class Replay {
 public:
  Replay(const ModelRegistry& models, const TrainConfig& config, Observer& observer,
         const Communicator& world)
      : models_(models), config_(config), observer_(observer), world_(world), scratch_({}, false, world) {
    const ColumnOptions columns = column_options(config, models.targets(), nullptr);
    data_ = open_data(Dataset::files(*config.data.train), columns.hints(), config, world);
    world.together([&] {
      const RowSample sample(*data_);
      schema_ = infer_schema(sample, columns);
      sampled_times_ = row_times(sample, schema_);
    });
    require_dates(schema_, "a backtest");
    observer.note(describe(schema_));
    reader_.emplace(*data_, schema_, Labels::required);
  }

  // But for a few strays.
  double latest_time() const {
    if (sampled_times_.empty()) refuse("no row has a time; check `time`");
    const double limit = without_strays(sampled_times_).back() + kSecondsPerDay;
    std::mutex mutex;
    double latest = -HUGE_VAL;
    for_each_piece(*data_, world_, [&](RowRange piece) {
      scan_rows(*data_, piece, [&](std::span<const Row> rows) {
        double own = -HUGE_VAL;
        for (const Row& row : rows) {
          if (const double time = time_of(row); time <= limit) own = std::max(own, time);
        }
        const std::scoped_lock lock(mutex);
        latest = std::max(latest, own);
        return true;
      });
    });
    for (const std::vector<double>& each : world_.all_gather(std::vector{latest}))
      latest = std::max(latest, each.front());
    return latest;
  }

  // Null without any. Rows without a time lie before all others.
  std::shared_ptr<const Source> rows_between(double start, double end) const {
    const RowChoice rows = RowChoice::where(*data_, world_, [&](const Row& row) {
      const double time = time_of(row);
      return time >= start && time < end;
    });
    return rows.count > 0 ? std::make_shared<Subset>(*data_, rows) : nullptr;
  }

  // Returns the run's folder.
  std::string train(const std::shared_ptr<const Source>& rows, const std::string& name,
                    const std::string& earlier) {
    TrainConfig config = config_;
    config.run.out =
        (config.run.out.empty() ? scratch_.working_folder() : std::filesystem::path(config.run.out)) / name;
    if (!earlier.empty()) {
      config.run.continue_from = earlier;
      config.run.warm_start.reset();
      config.run.warm_start_only = {};
    } else if (!config.run.continue_from) {
      // The first rows alone may not show which column is the time, nor how it is written.
      const Column& column = schema_.columns[schema_.row_time()];
      config.columns.time = column.name;
      if (config.columns.time_format->empty())
        config.columns.time_format = {{{column.name, column.time.value().format}}};
    }
    QuietObserver quiet(observer_);
    const Summary summary = train_with(models_, config, {Dataset().opened_as(rows)}, quiet, world_);
    if (!summary.finished) throw Stopped();
    for (const std::string& warning : summary.warnings) warn(name + ": " + warning);
    return config.run.out;
  }

  OutputScores score(const Source& rows, const std::string& run, const ModelRegistry& models) const {
    const Model model(run, world_, {models, config_.growth.table_memory});
    // The rows are the training data's, which may have kept only some negatives.
    Validation validation(rows, model.card().schema, config_.data, world_,
                          RowChoice{rows.size(), rows.size(), true});
    OutputScores scores;
    model.with_network([&](Network& network) { scores = validation.of(network).front(); });
    return scores;
  }

 private:
  double time_of(const Row& row) const {
    double time = -HUGE_VAL;
    reader_.value().read({&row, 1}, [&](int c, const Cell& cell) {
      const std::optional<TimeSpec>& spec = schema_.columns[c].time;
      if (spec && spec->is_of_row) time = time_in(cell, *spec).value_or(time);
    });
    return time;
  }

  const ModelRegistry& models_;
  TrainConfig config_;
  Observer& observer_;
  Communicator world_;
  RunFolder scratch_;
  std::shared_ptr<const Source> data_;
  DataSchema schema_;
  std::vector<double> sampled_times_;
  std::optional<ColumnReader> reader_;
};

}  // namespace

std::optional<Backtest> backtest(const ModelRegistry& models,
                                 const std::function<ModelRegistry()>& make_models, TrainConfig config,
                                 const BacktestSpans& spans, Observer& observer,
                                 const Communicator& world) try {
  if (config.data.train->empty()) refuse("`train` is needed: the log to replay");
  if (!config.data.eval->empty())
    refuse("a backtest scores the later rows of `train`, so it takes no `eval`");
  if (*config.search.automatic) refuse("a backtest continues its models, which `auto` cannot");
  const double count = std::ceil(spans.last / spans.every);
  if (count > kMostPeriods)
    refuse("`last` is {} times `every`, and the limit is {} periods", count, kMostPeriods);

  CallScope scope(observer, config.run.threads);
  Replay replay(models, config, observer, world);
  // Periods start at multiples of their length, and so days at midnight.
  const double first = (std::floor(replay.latest_time() / spans.every) + 1 - count) * spans.every;
  const std::shared_ptr<const Source> before = replay.rows_between(-HUGE_VAL, first);
  if (!before)
    refuse("no row lies before {}, so there is none to start from; shorten `last`", time_in_words(first));
  observer.note(fmt::format("training on the {} rows before {}", before->size(), time_in_words(first)));
  const std::string frozen = replay.train(before, "start", "");

  Backtest result;
  std::string continued = frozen;
  for (int number = 0; number < count; ++number) {
    const double start = first + number * spans.every;
    const std::shared_ptr<const Source> rows = replay.rows_between(start, start + spans.every);
    if (!rows) continue;
    observer.note(fmt::format("period {} of {}: {} rows from {}", number + 1, count, rows->size(),
                              time_in_words(start)));
    BacktestPeriod& period = result.periods.emplace_back(BacktestPeriod{
        start, replay.score(*rows, continued, make_models()), replay.score(*rows, frozen, make_models())});
    const std::string name = fmt::format("every-{}s/{}", spans.every, number + 1);
    try {
      continued = replay.train(rows, name, continued);
      period.is_trained = true;
    } catch (const NoRoom&) {
      throw;
    } catch (const InputError& error) {
      // As in daily training, the next period goes on from the last good one.
      warn(fmt::format("the period from {} is passed over: {}", time_in_words(start), error.what()));
    }
  }
  result.warnings = scope.warnings().of_all_ranks(world);
  return result;
} catch (const Stopped&) {
  return std::nullopt;
}

}  // namespace shardgrad::ctr::detail
