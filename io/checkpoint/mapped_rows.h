#pragma once

#include "shardgrad/io/checkpoint/manifest.h"

namespace shardgrad::detail {

/// The rows of a saved table that this rank owns. `files` are those of the manifest's parts, which lie in
/// `folder`, and of which none is an increment.
std::shared_ptr<const MappedRows> map_rows(const Table& table, const VariableEntry& saved,
                                           const Manifest& manifest, const std::filesystem::path& folder,
                                           std::span<const File> files);

}  // namespace shardgrad::detail
