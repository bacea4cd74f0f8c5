#pragma once

// Training a recommender, and what the run says about itself. docs/recommending.md explains the figures.

#include "shardgrad/apps/retrieval/data/log.h"
#include "shardgrad/apps/retrieval/rank/metrics.h"
#include "shardgrad/apps/runs/job.h"

namespace shardgrad::retrieval {

struct Progress : RunProgress {
  bool holds_out = false;  ///< whether it is still training without the held-out rows
  std::optional<Evaluation> validation;
};

struct Summary {
  RunResult run;  ///< the others are set only if that has finished
  Index users = 0, items = 0;
  RowsLeftOut left_out;
  Recipe recipe;
  std::vector<std::string> sources;     ///< the names of those in the recipe's blend
  std::map<std::string, double> gains;  ///< the validation's Recall that is lost without each
  std::optional<double> cut;            ///< the time after which rows were held out
  bool has_dates = false;
  double epochs = 0;         ///< that the saved model was trained for
  double epoch_seconds = 0;  ///< for an epoch's steps alone
  std::optional<double> train_loss;
  std::optional<Evaluation> validation, eval;
};

class Observer : public virtual RunObserver {
 public:
  virtual void progress(const Progress& /*now*/) {}
};

/// A line of metrics.jsonl.
std::string to_json(const Progress& progress);
std::string to_json(const Summary& summary);
/// Tags and values for TensorBoard.
std::vector<std::pair<std::string, double>> scalars_of(const Progress& progress);

std::string to_text(const Progress& progress);
std::string to_text(const Summary& summary);

struct TrainingData {
  Dataset train, eval;
  std::string item_type;  ///< of a frame, as Python names it
};

/// Trains as train_retrieval does, but prints nothing and handles no signal. A collective, with the same
/// configuration and data on every rank. Data that is left empty is that of the configuration, or of the run
/// that is resumed.
Summary train(TrainConfig config, TrainingData data, Observer& observer, const Communicator& world);

}  // namespace shardgrad::retrieval
