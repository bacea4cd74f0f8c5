#pragma once

#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// A collective that adds the classes of all rows to each multiclass target, since a sample would miss rare
/// ones.
void find_classes(const Source& data, DataSchema& schema, const Communicator& world);

}  // namespace shardgrad::detail
