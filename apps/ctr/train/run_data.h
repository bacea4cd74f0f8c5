#pragma once

// What a run learns of its data before the first step.

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {

/// `earlier` is the schema of the model that it starts from, if any.
ColumnOptions column_options(const TrainConfig& config, const std::vector<Target>& model_targets,
                             const DataSchema* earlier);

// The others are collectives.

/// Without the columns of side tables.
std::shared_ptr<const Source> open_data(const Dataset& data, const ReadHints& known,
                                        const TrainConfig& config, const Communicator& world);
/// Gives the card the tables of `join`, beside those that it has, and the schema of the rows with them.
void infer_joined_schema(const std::shared_ptr<const Source>& rows, const ColumnOptions& options,
                         const TrainConfig& config, ModelCard& card, const Communicator& world);
/// For a card that has its schema: takes the newer rows of `join`.
void update_joins(const TrainConfig& config, ModelCard& card, const Communicator& world);
/// Also holds it against the card's profile.
std::shared_ptr<const Source> open_eval_data(const Dataset& data, const ModelCard& card,
                                             const TrainConfig& config, const Communicator& world);

/// The profile of training data. It is held against that of the `earlier` model, if that has one.
DataProfile profile_of(const RowSample& sample, const DataSchema& schema, const TrainConfig::Data& settings,
                       const ModelCard* earlier, const Communicator& world);

StartingData starting_data(const RowSample& sample, const DataSchema& schema, const TrainConfig& config,
                           const Communicator& world);

/// The factor that takes the rows' weights to a mean of 1.
double weight_scale_of(const RowSample& sample, const DataSchema& schema, const TrainConfig::Data& settings,
                       const Communicator& world);

/// For people: what is done with the data that its table of columns does not show. Local.
std::vector<std::string> notes_on(const Source& train, const DataSchema& schema, const TrainConfig& config);

}  // namespace shardgrad::ctr::detail
