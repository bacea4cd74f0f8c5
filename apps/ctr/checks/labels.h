#pragma once

// What a sample of encoded training rows shows. Every rank finds the same.

#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::detail {

/// The mean of the weights that the encoder gives. Throws if every row's weight is zero.
double mean_weight(const RowSample& sample, const Encoder& encoder);

/// For each target, the constant output with the least loss: the logit of its rate, or its standardised mean.
std::vector<double> base_outputs(const RowSample& sample, const Encoder& encoder, StartRows which);

/// Warns of extra labels that negative rows lack, for a model that must learn them from all rows.
void warn_of_labels_only_after_positives(const RowSample& sample, const DataSchema& schema);

/// Warns of each column whose value alone predicts the label almost perfectly.
void warn_of_label_leaks(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
