#pragma once

#include "shardgrad/apps/cli/command_line.h"

namespace shardgrad::retrieval {

// Each returns the process's status.
int train_main(const cli::Invocation& call);
int recommend_main(const cli::Invocation& call);

}  // namespace shardgrad::retrieval
