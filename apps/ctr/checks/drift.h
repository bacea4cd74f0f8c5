#pragma once

#include "shardgrad/io/schema/profile.h"

namespace shardgrad::detail {

enum class DataUse : std::uint8_t { scoring, training };

constexpr Index kCheckedRows = 2048;

/// Warns of each feature that is no longer as in the training data, and of another label rate. A change must
/// be large as well as beyond chance. `schema` is the one that `sample` was read with.
void warn_of_drift(const DataProfile& trained, const DataSample& sample, const DataSchema& schema,
                   const Source& data, DataUse use = DataUse::scoring);

/// Named columns of the data that are neither in the schema nor `expected`, each with a part that has it.
std::map<std::string, std::string> new_columns(const Source& data, const DataSchema& schema,
                                               const std::vector<std::string>& expected = {});

/// False for a named column that is constant, or a name for each row.
bool could_be_feature(const RowSample& sample, const std::string& name);

}  // namespace shardgrad::detail
