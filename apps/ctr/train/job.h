#pragma once

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/train.h"
#include "shardgrad/apps/ctr/train/holdout.h"
#include "shardgrad/apps/ctr/train/stored_scores.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/apps/ctr/train/validation.h"
#include "shardgrad/apps/runs/job.h"

namespace shardgrad::ctr::detail {

/// What a click model's record holds as its `job_state`.
struct TrainingState {
  Index skipped_rows = 0;
  Index admitted = 0, evicted = 0;
  Index frozen_keys = 0;
  Index train_rows = 0;     ///< 0 if unknown
  double weight_scale = 1;  ///< which brings the mean of the rows' weights to 1
  /// If false, the optimizer's slots have summed gradients of unscaled weights, so a continued run keeps to
  /// those.
  bool scales_weights = true;
  std::optional<Fit> fit_before;  ///< of the model that the run started from
  Evaluation best;                ///< which a refit reports, since it has no rows left to validate on
  bool has_followed_data = true;  ///< in this phase; see `follow_data`
  bool must_recount = false;      ///< its statistics, since a resumed run has other data
  bool totals_hold_rows = false;  ///< whether earlier totals then still hold its old rows
  Index schedule_from = 0;        ///< the store's step at which the schedule began
  bool validates_own_loss =
      false;  ///< of a model that has one; if not, its best step was chosen by the built-in loss
  std::string teacher_digest;
};
SHARDGRAD_STORED(TrainingState, skipped_rows, admitted, evicted, frozen_keys, train_rows, weight_scale,
                 scales_weights, fit_before, best, has_followed_data, must_recount, totals_hold_rows,
                 schedule_from, validates_own_loss, teacher_digest)

/// A search's trial does not warn of a poor fit, which is for the search to judge.
enum class Purpose : std::uint8_t { model, trial };

/// One run, of a built-in model or of a user's.
Summary train_with(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
                   const Communicator& world, Purpose purpose = Purpose::model);

/// The same, or a search if the settings ask for one or resume one.
Summary train_or_search(const ModelRegistry& models, const TrainConfig& config, const TrainingData& data,
                        Observer& observer, const Communicator& world);

/// Training a click model. job_start.cpp has what happens before the first step. What it is given must
/// outlive it.
class TrainingJob final : public Job {
 public:
  TrainingJob(const ModelRegistry& models, RunSettings& settings, const TrainingData& data,
              Observer& observer, Communicator world, Purpose purpose);

  void check(const Start& start) const override;
  void open(const Start& start) override;
  std::map<std::string, const Source*> data() const override {
    return {{"train", train_.get()}, {"eval", eval_.get()}};
  }
  void build(const Start& start, RunPhase phase) override;
  void begin(const Start& start, const RunState& run) override;

  const VariableStore& store() const override { return network_->store(); }
  Plan plan() const override;
  std::vector<GraphNode> graph() const override { return network_->graph(); }

  StepResult step(Index number, const Ballot& ballot) override;
  std::vector<BlockLoss> measure(Index number) override;
  Optimizer& optimizer() override { return optimizer_.value(); }
  std::function<Var()> losses_of_first_block() override {
    return network_->losses_to_check(feed_->prepare(*network_, 0));
  }
  ValidationLoss objective() override;
  LogLine report(const RunProgress& now, bool validates) override;
  void reported(Report kind) override;

  void describe(Record& record) override;
  void conclude(const RunResult& result) override;
  std::string summarise(const RunResult& result) override;
  Summary summary(const RunResult& result);

 private:
  void open_train(const ReadHints& hints);
  void take_sample();
  void open_eval();
  void load_teacher(const Start& start);
  const DataSchema* teacher_schema() const { return teacher_ ? &teacher_->features().data : nullptr; }
  void join_train();
  void infer_columns(const DataSchema* earlier, SideTables joins);
  void suggest_shares();
  void study_data(const ModelCard* earlier);
  void choose_holdout();
  void enter_refit();
  Slicer make_slicer();
  void make_feed();
  void make_network(const Start& start);
  void take_warm_weights(const Start& start);
  void introduce(const Start& start);
  void warn_of_settings(const Start& start, const RunState& run) const;
  void warn_of_ignored_settings() const;
  void score_earlier_model(const Start& start);

  // Of the held-out rows, or else of `eval`. Null if there are neither.
  Validation* validation();
  // The rows whose metrics the summary has.
  Validation* reported_rows() { return other_rows_ ? &*other_rows_ : validation(); }
  const Evaluation& validated();
  Refitting refitting() const;
  bool goes_onward() const { return phase_ == RunPhase::refit && refitting() == Refitting::onward; }
  bool has_earlier_rows() const {
    return config_.run.continue_from || config_.run.warm_start || goes_onward();
  }
  bool is_trained(Index row) const {
    return holdout_->rows.holds(row) ? phase_ == RunPhase::refit : !goes_onward();
  }
  std::span<const RowPrints> earlier_prints() const;
  void notice_other_data(const Start& start);
  void follow_data();
  void count_rows();
  void count_growth();
  void run_hook(const std::function<void()>& hook);

  const ModelRegistry& models_;
  RunSettings& settings_;
  TrainConfig& config_;
  const TrainingData& data_;
  Observer& observer_;
  Communicator world_;
  Purpose purpose_;

  std::shared_ptr<const Source> log_;           // the training rows as they were given
  std::shared_ptr<const Source> train_, eval_;  // with the columns of side tables
  std::optional<RowSample> sample_;             // of `train_`, until the first step
  std::optional<Holdout> holdout_;
  std::optional<Subset> held_out_;  // for a refit that takes only those
  RunPhase phase_ = RunPhase::first;
  Index first_step_ = 0;  // of the store, when the run began
  ModelCard card_;
  TrainingState state_;
  std::vector<std::string> notes_;  // for the introduction

  std::optional<Model> saved_teacher_;
  std::optional<Network> teacher_;
  std::optional<MemoryBudget> memory_;
  std::optional<Network> network_;
  std::optional<TrainingFeed> feed_;
  std::optional<Optimizer> optimizer_;
  std::optional<Objective> objective_;
  std::optional<Validation> validation_;
  std::optional<Validation> other_rows_;  // of `eval` beside held-out rows, scored once at the end

  GrowthFigures growth_before_, growth_;  // as this call found them, and as last counted
  Progress progress_;
  bool is_concluded_ = false;
  Evaluation evaluation_;  // of the run's model
};

}  // namespace shardgrad::ctr::detail
