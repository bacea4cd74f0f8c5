#pragma once

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/train/validation.h"

namespace shardgrad::retrieval {

/// All that a run does before the towers train: it reads the log, holds rows out, chooses half-lives, and
/// counts.
class CountedLog : public TrainingLog {
 public:
  /// A collective that settles whether seen items are kept, and the card's recipe but for a blend's choice.
  /// The settings must outlive it.
  CountedLog(const Source& data, const LogReading& reading, const Start& start, RunSettings& settings,
             ModelCard& card, const Communicator& world);

  std::optional<Validation> validation;  ///< none if no row is held out
  std::optional<double> cut;
  std::vector<std::string> notes;  ///< for people

 private:
  void settle_seen(RunSettings& settings, Recipe& recipe);
  void settle_recipe(const TrainConfig& config, ModelCard& card) const;
  void prepare_validation(const Source& data, const LogReading& reading, const Start& start,
                          const TrainConfig& config, ModelCard& card);
};

}  // namespace shardgrad::retrieval
