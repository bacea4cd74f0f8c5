#pragma once

#include "shardgrad/apps/ctr/network/saved_model.h"

namespace shardgrad::ctr::detail {

struct FieldVectors {
  Index width = 0;
  std::vector<std::string> tokens;   ///< that have a vector
  std::vector<std::string> unknown;  ///< and the others
  std::vector<float> values;
};

// Both are collectives, for a `field` that is a column of ids.

/// The distinct tokens of a column, by default the field's, in order of appearance. Only rank 0 gets them.
std::vector<std::string> tokens_of_field(const Model& model, const std::string& field, const Dataset& data,
                                         const std::string& column, const TextLayout& layout);
/// `variable` names the table where the model has several.
FieldVectors vectors_of_field(const Model& model, const std::string& field, std::vector<std::string> tokens,
                              const std::string& variable = "");

}  // namespace shardgrad::ctr::detail
