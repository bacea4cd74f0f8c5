#pragma once

// Reading a record of any release. Older forms are changed in memory, and no file is rewritten. Each function
// throws an `InputError` that names `place`.

#include "shardgrad/apps/runs/record.h"

namespace shardgrad::detail {

/// The flags that a user's model adds, which format 1 did not keep apart from the trainer's.
using OwnFlags = std::set<std::string>;

Record read_record(const Checkpoint& checkpoint, const std::string& place, const OwnFlags& own = {});
Record read_record(const Metadata& metadata, const std::string& place, const OwnFlags& own = {});
/// From the text of a run's .start.json.
Record read_start_record(const std::string& text, const std::string& place, const OwnFlags& own);

/// A checkpoint's metadata without what only resuming needs.
Metadata model_metadata(const Checkpoint& checkpoint, const std::string& place);

/// Settings that no longer exist, but that a run's own files may hold.
inline const cli::Texts kRemovedSettings = {"start-at", "cache"};

}  // namespace shardgrad::detail
