// The first model learns from all rows before the first period. Each period is scored by that model, and by
// the one that has been continued on the periods before it, which is then continued on this one too.

#include "shardgrad/apps/runs/backtest.h"

#include <mutex>

#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/run_folder.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/file.h"
#include "shardgrad/io/schema/time_columns.h"
#include "shardgrad/io/sources/subset.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

constexpr double kMostPeriods = 1000;

class Replay {
 public:
  Replay(Replayed& trainer, RunOptions run, RunObserver& observer, const Communicator& world)
      : trainer_(trainer),
        data_(&trainer.log()),
        run_(std::move(run)),
        observer_(observer),
        world_(world),
        scratch_({}, false, world) {}

  // Returns the periods that have rows.
  Json run(double every, double count) {
    // Periods start at multiples of their length, and so days at midnight.
    const double first = (std::floor(latest_time() / every) + 1 - count) * every;
    const std::shared_ptr<const Source> before = rows_between(-HUGE_VAL, first);
    if (!before)
      refuse("no row lies before {}, so there is none to start from; shorten `last`", time_in_words(first));
    observer_.note(fmt::format("training on the {} rows before {}", before->size(), time_in_words(first)));
    const std::string frozen = train(before, "start", "");

    Json periods = Json::array();
    std::string continued = frozen;
    for (int number = 0; number < count; ++number) {
      const double start = first + number * every;
      const std::shared_ptr<const Source> rows = rows_between(start, start + every);
      if (!rows) continue;
      observer_.note(fmt::format("period {} of {}: {} rows from {}", number + 1, count, rows->size(),
                                 time_in_words(start)));
      Json period{{"start", time_in_words(start)},
                  {"end", time_in_words(start + every)},
                  {"examples", 0},
                  {"continued", trainer_.score(rows, continued)},
                  {"frozen", trainer_.score(rows, frozen)},
                  {"trained", false}};
      period["examples"] = period["frozen"].at("examples");
      for (const char* model : {"continued", "frozen"}) period[model].erase("examples");
      try {
        continued = train(rows, fmt::format("every-{}s/{}", every, number + 1), continued);
        period["trained"] = true;
      } catch (const NoRoom&) {
        throw;
      } catch (const InputError& error) {
        // As in daily training, the next period goes on from the last good one.
        warn(fmt::format("the period from {} is passed over: {}", time_in_words(start), error.what()));
      }
      periods.push_back(std::move(period));
    }
    return periods;
  }

 private:
  // But for a few strays.
  double latest_time() const {
    const std::vector<double> sampled = trainer_.sampled_times();
    if (sampled.empty()) refuse("no row has a time; check `time`");
    const double limit = without_strays(sampled).back() + kSecondsPerDay;
    std::mutex mutex;
    double latest = -HUGE_VAL;
    for_each_piece(*data_, world_, [&](RowRange piece) {
      scan_rows(*data_, piece, [&](std::span<const Row> rows) {
        double own = -HUGE_VAL;
        for (const Row& row : rows) {
          if (const double time = trainer_.time_of(row); time <= limit) own = std::max(own, time);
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
      const double time = trainer_.time_of(row);
      return time >= start && time < end;
    });
    return rows.count > 0 ? std::make_shared<Subset>(*data_, rows) : nullptr;
  }

  // Returns the run's folder.
  std::string train(const std::shared_ptr<const Source>& rows, const std::string& name,
                    const std::string& earlier) {
    RunOptions run = run_;
    run.out = (run.out.empty() ? scratch_.working_folder() : std::filesystem::path(run.out)) / name;
    if (!earlier.empty()) {
      run.continue_from = earlier;
      run.warm_start.reset();
      run.warm_start_only = {};
    }
    const std::optional<std::vector<std::string>> warnings =
        trainer_.train(Dataset().opened_as(rows), run, observer_);
    if (!warnings) throw Stopped();
    for (const std::string& warning : *warnings) warn(name + ": " + warning);
    return run.out;
  }

  Replayed& trainer_;
  const Source* data_;
  RunOptions run_;
  RunObserver& observer_;
  Communicator world_;
  RunFolder scratch_;
};

double span_of(const std::string& text, std::string_view name) {
  const double seconds = seconds_in(text).value_or(0);
  if (seconds < 1) refuse("{}: {} is not a span such as 7d, 12h or 30m", setting(name), quote(text));
  return seconds;
}

}  // namespace

int run_backtest(const cli::Invocation& call, cli::SettingTable table, RunOptions& run,
                 const std::function<std::unique_ptr<Replayed>(RunObserver&)>& open) {
  catch_stop_signals();
  std::string every = "1d", last = "7d";
  table.section("Backtest", cli::Lifetime::call);
  table.add("every", &every, "the length of a period");
  table.add("last", &last, "how much of the log's end to replay");
  TrainingProgram program(call);
  if (!program.read_arguments(
          table, run,
          {kBacktestPurpose, call.program + " --train clicks.csv --time time --every 1d --last 7d"}))
    return 0;
  const auto is_given = [&](const char* name) {
    return !table.find(name)->get().value_or(cli::Texts()).empty();
  };
  if (!is_given("train")) refuse("`train` is needed: the log to replay");
  if (is_given("eval")) refuse("a backtest scores the later rows of `train`, so it takes no `eval`");
  const double period = span_of(every, "every"), count = std::ceil(span_of(last, "last") / period);
  if (count > kMostPeriods)
    refuse("`last` is {} times `every`, and the limit is {} periods", count, kMostPeriods);

  ConsoleBase<RunObserver> console(call.world);
  Json json;
  try {
    CallScope scope(console, run.threads);
    const std::unique_ptr<Replayed> trainer = open(console);
    json["periods"] = Replay(*trainer, run, console, call.world).run(period, count);
    json["warnings"] = scope.warnings().of_all_ranks(call.world);
  } catch (const Stopped&) {
    return program.report_stop("during the backtest");
  }
  call.world.on_first_rank([&] {
    if (run.out.empty()) return;
    write_atomically(run.out + "/backtest.svg", backtest_plot(json.at("periods")) + "\n");
    write_atomically(run.out + "/backtest.json", readable(json) + "\n");
  });
  return program.report_summary(readable(json), backtest_table(json.at("periods")));
}

}  // namespace shardgrad::detail
