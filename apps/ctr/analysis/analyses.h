#pragma once

// Comparison, importance and explanation from saved models and data to JSON, for the programs and for Python.

#include "shardgrad/apps/ctr/analysis/comparison.h"
#include "shardgrad/apps/ctr/analysis/explanation.h"
#include "shardgrad/apps/ctr/analysis/importance.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::ctr::detail {

// Collectives of the ranks that hold the models.
Comparison compare_on(const Model& old_model, const Model& new_model, const Dataset& data,
                      const TextLayout& layout, const std::string& slice_column);
Importance importance_on(const Model& model, const Dataset& data, const TextLayout& layout, Index seed);
/// `row` counts from 0, and may be left out if there is only one. So may the `background`.
Explanation explanation_on(const Model& model, const Dataset& data, const TextLayout& layout,
                           std::optional<Index> row, const Dataset& background);

Json json_of(const Comparison& result);
Json json_of(const Importance& result);
Json json_of(const Explanation& result);

}  // namespace shardgrad::ctr::detail
