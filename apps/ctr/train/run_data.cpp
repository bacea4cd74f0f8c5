#include "shardgrad/apps/ctr/train/run_data.h"

#include <set>

#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/data/drift.h"
#include "shardgrad/io/data/inference.h"
#include "shardgrad/io/data/sample_checks.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::ctr::detail {

std::shared_ptr<const Source> open_data(const Dataset& data, const ReadHints& known,
                                        const TrainConfig& config, const Communicator& world) {
  ReadHints hints = known.overridden_by(config.data.layout);
  hints.refuses_misquotes = *config.data.skip_bad_rows == 0;
  hints.left_out = config.run.out;
  if (config.data.group_by) hints.wanted.push_back(*config.data.group_by);
  return data.open(world, hints);
}

std::shared_ptr<const Source> open_eval_data(const Dataset& data, const ModelCard& card,
                                             const TrainConfig& config, const Communicator& world) {
  std::shared_ptr<const Source> eval = open_data(data, card.schema.hints(), config, world);
  world.together([&] {
    warn_of_one_class(*eval, card.schema);
    card.check_input(*eval, {config.data.group_by.value_or("")});
  });
  return eval;
}

DataProfile profile_of(const Source& train, const DataSchema& schema, const TrainConfig::Data& settings,
                       const ModelCard* earlier, const Communicator& world) {
  const TargetSpec& label = schema.targets.front();

  DataProfile profile;
  world.together([&] {
    const DataSample sample(train, schema, kProfiledRows, negative_weight(settings));
    profile = DataProfile::of(sample, schema);
    if (earlier == nullptr || !earlier->profile) return;
    DataProfile before = *earlier->profile;
    if (!earlier->schema.targets.front().means_the_same_as(label)) before.label = {};
    warn_of_drift(before, sample, schema, train);
    profile.add_ids_of(before);
  });
  return profile;
}

double weight_scale_of(const Source& train, const DataSchema& schema, const TrainConfig::Data& settings,
                       const Communicator& world) {
  if (negative_weight(settings) != 1 && schema.targets.front().task != Task::binary)
    refuse("`negative_rate` needs a binary label");
  double mean = 1;
  world.together([&] {
    const Encoder encoder(schema, train, {.negative_weight = negative_weight(settings)});
    if (encoder.has_weights()) mean = mean_weight(encoder);
  });
  return 1 / mean;
}

std::vector<std::string> notes_on(const Source& train, const DataSchema& schema,
                                  const TrainConfig::Data& settings) {
  std::vector<std::string> notes;
  if (negative_weight(settings) != 1) {
    notes.push_back(
        advice("each negative training row counts {:.4g} times, so scores, the training loss and "
               "held-out metrics are for the full traffic; rows of `eval` count as they are",
               negative_weight(settings)));
  }
  std::map<std::string, std::set<std::string>> folder_values;
  for (const Part& part : train.parts()) {
    for (const auto& [name, value] : folder_columns(part.name)) folder_values[name].insert(value);
  }
  for (const auto& [name, values] : folder_values) {
    if (values.size() > 1 && schema.find(name) < 0 && !is_sparse(schema.format))
      notes.push_back(advice(
          "the folders' names hold a column {}, which is not used; `categorical {}` makes it a feature",
          quote(name), printable(name)));
  }
  return notes;
}

}  // namespace shardgrad::ctr::detail
