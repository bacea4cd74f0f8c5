#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/programs/commands.h"
#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/apps/retrieval/train/train.h"
#include "shardgrad/apps/runs/backtest.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::retrieval {
namespace {

class ReplayedLog final : public Replayed {
 public:
  ReplayedLog(TrainConfig config, Communicator world) : config_(std::move(config)), world_(std::move(world)) {
    cli::set_defaults(settings_of(config_), cli::Lifetime::columns);
    const TrainConfig::Columns& columns = config_.columns;
    if (!columns.time) refuse("a backtest needs `time`, the column that says when a row happened");
    ReadHints hints = first_hints(columns).overridden_by(config_.data.layout);
    hints.left_out = config_.run.out;
    for (const Join& join : *config_.data.join) hints.want({join.key});
    data_ = Dataset::files(*config_.data.train).open(world_, hints);
    SideTables joins;
    joins.add(*config_.data.join, *data_, world_);
    const std::shared_ptr<const Source> joined = joins.join(data_, nullptr, world_);
    world_.together([&] {
      TrainConfig::Columns all = columns;
      take_joined_features(*joined, all);
      schema_ = LogSchema::infer(*joined, all);
      schema_.file = bare_schema(data_->parts().front());
      parser_.emplace(
          *data_,
          LogColumns{
              .schema = &schema_, .user = *columns.user, .item = *columns.item, .time = *columns.time});
    });
    if (!schema_.has_dates())
      refuse("a backtest needs dates, but column {} holds plain numbers; see `time_format`",
             quote(*columns.time));
    // The first rows alone may not show how times are written.
    config_.columns.time_format = schema_.time_format;
  }

  const Source& log() const override { return *data_; }

  std::vector<double> sampled_times() const override {
    std::vector<double> times;
    const int column = schema_.file.find(config_.columns.time.value());
    for_each_sampled(RowSample(*data_), schema_.file, Labels::optional, [&](int c, const Cell& cell) {
      if (const std::optional<Moment> time =
              c == column ? moment_in(cell, schema_.time_format) : std::nullopt)
        times.push_back(time->seconds());
    });
    std::ranges::sort(times);
    return times;
  }

  double time_of(const Row& row) const override {
    double time = -HUGE_VAL;
    parser_.value().parse({&row, 1}, [&](const Interaction& parsed) {
      if (!parsed.user.token.empty()) time = parsed.time.seconds();
    });
    return time;
  }

  std::optional<std::vector<std::string>> train(const Dataset& rows, const RunOptions& run,
                                                RunObserver& observer) override {
    TrainConfig config = config_;
    config.run = run;
    QuietObserver<Observer> quiet(observer);
    const RunResult result = retrieval::train(config, {rows}, quiet, world_).run;
    return result.finished ? std::optional(result.state.warnings) : std::nullopt;
  }

  Json score(const std::shared_ptr<const Source>& rows, const std::string& run) override {
    const ProgramsTowers own = config_.model.own ? std::optional(config_.model.own->code) : std::nullopt;
    Json json = json_of(Recommender(run, world_, {}, own).evaluate({}, Dataset().opened_as(rows)));
    json["examples"] = rows->size();
    return json;
  }

 private:
  TrainConfig config_;
  Communicator world_;
  std::shared_ptr<const Source> data_;
  LogSchema schema_;
  std::optional<RowParser> parser_;
};

}  // namespace

int backtest_main(const ProgramsTowers& own, const cli::Invocation& call) {
  TrainConfig config = config_for(own, call);
  return run_backtest(call, settings_of(config), config.run, [&](RunObserver& /*observer*/) {
    return std::make_unique<ReplayedLog>(config, call.world);
  });
}

}  // namespace shardgrad::retrieval
