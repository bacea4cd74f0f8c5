#pragma once

#include "shardgrad/apps/ctr/network/blueprint.h"

namespace shardgrad::ctr::detail {

/// Gives the number of frozen pretrained vectors, which count towards `max_keys`. It may load them into the
/// model that it is shown, which is then thrown away.
using CountFrozenKeys = std::function<Index(const Features&)>;

/// A collective that builds the model, with the configured growth limits on each table that grows.
///
/// `max_keys` and `table_memory` are shared out by the tables' numbers of fields, which only building tells.
/// With either, the model is therefore first built without values, to be surveyed.
BuiltModel build_with_limits(const Blueprint& blueprint, const CountFrozenKeys& count_frozen_keys);

}  // namespace shardgrad::ctr::detail
