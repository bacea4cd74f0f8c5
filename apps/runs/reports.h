#pragma once

// What the summaries of all trainers have in common.

#include "shardgrad/apps/run_options.h"
#include "shardgrad/apps/runs/record.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// A collective.
StepProfile profile_of(const Profile& totals, Index steps, const Communicator& world);
std::string to_text(const StepProfile& measured);

/// Adds `build`, `data` and `profile`.
void add_to_summary(Json& summary, const Provenance& provenance, const std::optional<StepProfile>& measured);

}  // namespace shardgrad::detail
