#pragma once

// What a sample of encoded training rows shows. Every rank finds the same.

#include "shardgrad/io/data/encoder.h"

namespace shardgrad::detail {

/// As the encoder gives them. Throws if every row's is zero.
double mean_weight(const Encoder& encoder);

/// Warns of each column whose value alone predicts the label almost perfectly.
void warn_of_give_aways(const Source& data, const DataSchema& schema);

}  // namespace shardgrad::detail
