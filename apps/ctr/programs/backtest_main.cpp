#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/ctr/train/run_data.h"
#include "shardgrad/apps/runs/backtest.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/kinds/time.h"
#include "shardgrad/io/schema/time_columns.h"

namespace shardgrad::ctr::detail {
namespace {

class ReplayedClicks final : public Replayed {
 public:
  ReplayedClicks(const ModelRegistry& models, const TrainConfig& config, RunObserver& observer,
                 const Communicator& world)
      : models_(models), config_(config), world_(world) {
    cli::set_defaults(settings_of(config_, models.own_settings()), cli::Lifetime::columns);
    if (*config.search.automatic) refuse("a backtest continues its models, which `auto` cannot");
    const ColumnOptions columns = column_options(config_, models.targets(), nullptr);
    data_ = open_data(Dataset::files(*config.data.train), columns.hints(), config, world);
    ModelCard card;
    infer_joined_schema(data_, columns, config, card, world);
    schema_ = card.schema;
    joined_ = card.join(data_, world);
    world.together([&] { sampled_times_ = row_times(RowSample(*joined_), schema_); });
    require_dates(schema_, "a backtest");
    observer.note(describe(schema_));
    reader_.emplace(*joined_, schema_, Labels::required);
  }

  const Source& log() const override { return *data_; }
  std::vector<double> sampled_times() const override { return sampled_times_; }

  double time_of(const Row& row) const override {
    double time = -HUGE_VAL;
    reader_.value().read({&row, 1}, [&](int c, const Cell& cell) {
      const std::optional<TimeSpec>& spec = schema_.columns[c].time;
      if (spec && spec->is_of_row) time = time_in(cell, *spec).value_or(time);
    });
    return time;
  }

  std::optional<std::vector<std::string>> train(const Dataset& rows, const RunOptions& run,
                                                RunObserver& observer) override {
    TrainConfig config = config_;
    config.run = run;
    if (!run.continue_from) {
      // The first rows alone may not show which column is the time, nor how it is written.
      const Column& column = schema_.columns[schema_.row_time()];
      config.columns.time = column.name;
      if (config.columns.time_format->empty())
        config.columns.time_format = {{{column.name, column.time.value().format}}};
    }
    QuietObserver<Observer> quiet(observer);
    const Summary summary = train_with(models_, config, {rows}, quiet, world_);
    return summary.finished ? std::optional(summary.warnings) : std::nullopt;
  }

  Json score(const std::shared_ptr<const Source>& rows, const std::string& run) override {
    const Model model(run, world_, {models_.another(), config_.growth.table_memory});
    // The rows are the training data's, which may have kept only some negatives.
    const std::shared_ptr<const Source> joined = model.card().join(rows, world_);
    Validation validation(*joined, model.card().schema, config_.data, world_,
                          RowChoice{rows->size(), rows->size(), true});
    OutputScores scores;
    model.with_network([&](Network& network) { scores = validation.of(network).front(); });
    Json json{{"examples", scores.scores.examples}};
    if (scores.task == Task::binary) json["auc"] = nullptr;
    for (const auto& [name, value] : figures_of(scores)) json[name] = value;
    return json;
  }

 private:
  const ModelRegistry& models_;
  TrainConfig config_;
  Communicator world_;
  std::shared_ptr<const Source> data_, joined_;
  DataSchema schema_;
  std::vector<double> sampled_times_;
  std::optional<ColumnReader> reader_;
};

}  // namespace

int backtest_main(const ModelRegistry& own, const cli::Invocation& call) {
  const ModelRegistry models = models_to_train(own, call);
  TrainConfig config;
  return run_backtest(call, settings_of(config, models.own_settings()), config.run,
                      [&](RunObserver& observer) {
                        return std::make_unique<ReplayedClicks>(models, config, observer, call.world);
                      });
}

}  // namespace shardgrad::ctr::detail
