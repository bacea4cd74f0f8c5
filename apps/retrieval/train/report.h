#pragma once

// What a run says about itself. docs/retrieval.md explains the figures.

#include "shardgrad/apps/retrieval/rank/metrics.h"

namespace shardgrad::retrieval {

/// Of the same users.
struct Evaluation {
  Index top = 0;
  Metrics model, popular;
};

struct Progress {
  Index step = 0;
  bool holds_out = false;  ///< whether it is still training without the held-out rows
  double epoch = 0;        ///< a refit counts from 0 again
  Index examples = 0;
  double seconds = 0;
  std::optional<double> train_loss;  ///< since the report before
  Index memory_bytes = 0;            ///< resident, on the largest rank
  std::optional<Evaluation> validation;
  Index examples_left = 0;  ///< with early stopping, if no validation improves again
};

struct Summary {
  bool finished = false;  ///< if not, it was asked to stop, and only `last_step` is set
  Index last_step = 0;
  Index users = 0, items = 0, skipped_rows = 0;
  Index steps = 0, examples = 0;
  double epochs = 0;  ///< that the saved model was trained for
  double train_seconds = 0;
  double epoch_seconds = 0;  ///< for an epoch's steps alone
  std::optional<double> train_loss;
  std::optional<Evaluation> validation, eval;
  Index best_step = 0;
  std::string checkpoint, model_digest;
  std::vector<std::string> changes, warnings;
};

/// Hears from `train`, as `ctr::Observer` does from that trainer.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void progress(const Progress& now) = 0;
  virtual void note(std::string_view message) = 0;
  virtual void warning(std::string_view message) = 0;
  virtual bool stop_requested() noexcept = 0;
};

/// A line of metrics.jsonl.
std::string to_json(const Progress& progress);
std::string to_json(const Summary& summary);
/// Tags and values for TensorBoard.
std::vector<std::pair<std::string, double>> scalars_of(const Progress& progress);

std::string to_text(const Progress& progress);
std::string to_text(const Summary& summary);

}  // namespace shardgrad::retrieval
