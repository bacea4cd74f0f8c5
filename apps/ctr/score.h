#pragma once

#include <functional>

#include "shardgrad/apps/ctr/observer.h"

namespace shardgrad::ctr {

/// Each is the flag of predict_ctr that has its name.
struct ScoreConfig {
  std::string model;  ///< a run folder, its model/, or a checkpoint
  std::vector<std::string> copy;
  std::optional<std::string> group_by;
  TextLayout layout;
  std::optional<Index> table_memory;  ///< in bytes
  std::optional<Index> threads;       ///< for the length of the call; by default `thread_count()`
  bool strict = false;
  Defaulted<std::vector<Join>> join;
  std::vector<std::string> plugin;
};

/// Consecutive rows. A score is a probability for a binary target or a class, and else the predicted value.
struct ScoredRows {
  std::vector<std::string> outputs;  ///< their names; one of several classes counts as an output
  std::vector<float> scores;         ///< row by row, one for each output
  std::vector<std::string> copies;   ///< for each row, the cells of `copy` as CSV, each followed by a comma
  bool is_last = false;              ///< whether this batch ends the data
};

/// Called on every rank for each batch, with that rank's share, which may be empty. The shares follow one
/// another in rank order. It may call collectives.
using ScoreSink = std::function<void(const ScoredRows&)>;

struct ScoreSummary {
  bool finished = false;      ///< false if it was asked to stop
  std::vector<float> scores;  ///< of all rows, as in `ScoredRows`, unless they went to a sink
  Evaluation evaluation;      ///< empty without labels, or with a warning if the metrics failed
  std::vector<std::string> warnings;
  UnknownIds unknown_ids;
  std::vector<std::string> notes;  ///< such as how many keys each side table lacks
};

/// Scores every row with a saved model, as predict_ctr does. It prints nothing, handles no signal
/// and ends no process. A collective, with the same configuration and data on every rank.
ScoreSummary score(const ScoreConfig& config, const Dataset& data, Observer& observer,
                   const Communicator& world = {}, const ScoreSink& sink = {});

}  // namespace shardgrad::ctr
