#pragma once

#include "shardgrad/apps/ctr/search/held_out.h"

namespace shardgrad::ctr::detail {

/// Weights that sum to 1, for models that gave these outputs for the first of the rows. Starting from the
/// best, each of twenty shares goes to the model that lowers the loss most (Caruana et al., 2004). At most
/// `most` get any.
std::vector<double> blend_weights(const std::vector<std::span<const float>>& outputs, const HeldOut& rows,
                                  Index most);

std::vector<float> blended(const std::vector<std::span<const float>>& outputs,
                           const std::vector<double>& weights);

}  // namespace shardgrad::ctr::detail
