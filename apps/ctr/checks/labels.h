#pragma once

// What a sample of encoded training rows shows. Every rank finds the same.

#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::detail {

/// As the encoder gives them. Throws if every row's is zero.
double mean_weight(const Encoder& encoder);

/// For each target, the constant output with the least loss: the logit of its rate, or its standardised mean.
std::vector<double> base_outputs(const Encoder& encoder, StartRows which);

/// For a model that learns each extra label from all rows, as the last step of a funnel.
void warn_of_labels_only_after_positives(const Source& data, const DataSchema& schema);

/// Warns of each column whose value alone predicts the label almost perfectly.
void warn_of_label_leaks(const Source& data, const DataSchema& schema);

}  // namespace shardgrad::detail
