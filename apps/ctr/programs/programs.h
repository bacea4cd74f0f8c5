#pragma once

#include "shardgrad/apps/cli/command_line.h"
#include "shardgrad/apps/ctr/network/registry.h"

namespace shardgrad::ctr::detail {

// The bodies of whole programs, which return their exit status.
int train_main(const ModelRegistry& models, const cli::Invocation& call);
int predict_main(const ModelRegistry& models, const cli::Invocation& call);

}  // namespace shardgrad::ctr::detail
