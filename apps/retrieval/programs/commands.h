#pragma once

// The tool's commands for recommenders. They return the exit status.

#include "shardgrad/apps/cli/command_line.h"

namespace shardgrad::retrieval {

int compare_main(const cli::Invocation& call);
int backtest_main(const cli::Invocation& call);

}  // namespace shardgrad::retrieval
