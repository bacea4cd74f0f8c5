#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The fields and crosses whose statistics look useful, as `statistics` names them. It reads a sample of the
/// rows that `is_trained` picks, with an encoder that gives slices. Local, and the same on every rank.
std::vector<std::string> usual_statistics(const TrainConfig& config, const RowSample& sample,
                                          const Encoder& encoder, bool is_ordered,
                                          const std::function<bool(Index)>& is_trained);

}  // namespace shardgrad::ctr::detail
