#pragma once

#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::detail {

/// Warns of each column that gives the label away. Every rank finds the same.
void warn_of_label_leaks(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
