#pragma once

// Comparison and importance from saved models and data to JSON, for the programs and for Python.

#include "shardgrad/apps/ctr/analysis/comparison.h"
#include "shardgrad/apps/ctr/analysis/importance.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::ctr::detail {

// Collectives of the ranks that hold the models.
Comparison compare_on(const Model& old_model, const Model& new_model, const Dataset& data,
                      const TextLayout& layout, const std::string& slice_column);
Importance importance_on(const Model& model, const Dataset& data, const TextLayout& layout, Index seed);

Json json_of(const Comparison& result);
Json json_of(const Importance& result);

}  // namespace shardgrad::ctr::detail
