#pragma once

#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::ctr {

/// One output for all the rows that are scored and have its target, in the data's order.
struct ScoredExamples {
  std::vector<float> scores;  ///< probabilities for a binary target or classes; row by row, if it is wide
  std::vector<float> labels, weights;
  std::vector<Index> groups;                          ///< empty without --group-by
  std::map<std::string, std::vector<float>> outputs;  ///< the scores of all outputs for these rows, by name
};

/// It is reported beside the built-in metrics, and --stop-on can name it.
struct CustomMetric {
  enum class Better : std::uint8_t { higher, lower };

  std::string name;
  /// Runs on rank 0, which holds all that for each row.
  std::function<double(const ScoredExamples&)> compute;
  Better better = Better::higher;
  std::string output;  ///< by default the label's
};

/// What a model's `trainer_hooks()` adds to the trainer. All are optional.
struct TrainerHooks {
  std::vector<CustomMetric> metrics;
  /// Update rules for some variables, in place of the flags' optimizers.
  std::vector<VariableGroup> rules;
  /// A scalar of the weights that is added to each batch's mean loss. It runs in every block.
  std::function<Var()> penalty;

  // These run on every rank, between steps and before any checkpoint of that step. They may call collectives,
  // such as a variable's `assign`. Only what they leave in variables survives a resume.
  std::function<void(Index step, const StepResult&)> after_step;
  std::function<void(const Progress&)> after_validation;
};

}  // namespace shardgrad::ctr
