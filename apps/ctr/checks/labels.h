#pragma once

// What a sample of encoded training rows shows. Every rank finds the same.

#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::detail {

/// The mean of the weights that the encoder gives. Throws if every row's weight is zero.
double mean_weight(const RowSample& sample, const Encoder& encoder);

/// For each target, the constant output with the least loss: the logit of its rate, or its standardised mean.
std::vector<double> base_outputs(const RowSample& sample, const Encoder& encoder, StartRows which);

/// For a model in which extra labels can only follow a positive label, and are learned from all rows: warns
/// of those that negative rows lack or have, and throws if the order seems the other way round.
void check_funnel(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
