#pragma once

// The bodies of programs and commands for recommenders. They return the exit status.

#include "shardgrad/apps/cli/command_line.h"
#include "shardgrad/apps/retrieval/config/settings.h"

namespace shardgrad::retrieval {

/// Nothing in Shardgrad's own programs.
using ProgramsTowers = std::optional<OwnCode>;

inline TrainConfig config_for(const ProgramsTowers& own, const cli::Invocation& call) {
  return config_for(own, cli::peek_flag(call, "plugin"), cli::peek_flag(call, "model"), call.world);
}

int train_main(const ProgramsTowers& own, const cli::Invocation& call);
int recommend_main(const ProgramsTowers& own, const cli::Invocation& call);
int compare_main(const ProgramsTowers& own, const cli::Invocation& call);
int backtest_main(const ProgramsTowers& own, const cli::Invocation& call);

}  // namespace shardgrad::retrieval
