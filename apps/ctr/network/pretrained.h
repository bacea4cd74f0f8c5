#pragma once

// Loading the vectors of `init_embedding`. All functions are collectives.

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/apps/ctr/network/model_card.h"

namespace shardgrad::ctr::detail {

/// The shapes, by field, of pretrained tables that a warm start brings along; their files are not read.
using CarriedVectors = std::map<std::string, Shape>;

VectorWidths read_vector_widths(const TrainConfig::Model& model, const CarriedVectors& carried,
                                const Communicator& communicator);

/// Loads only the vectors of frozen fields, and returns their number.
Index load_frozen_vectors(const TrainConfig::Model& model, const CarriedVectors& carried,
                          const Features& features);

struct LoadedVectors {
  Index frozen_keys = 0;
  std::vector<std::string> notes;  ///< for each file, the share of the data's ids that it covers
};

/// Loads all, and throws for a file that has none of the ids of `data`.
LoadedVectors load_pretrained(const TrainConfig::Model& model, const CarriedVectors& carried,
                              const Features& features, const RowSample& sample);

}  // namespace shardgrad::ctr::detail
