#pragma once

namespace shardgrad::cli {

/// From now on SIGUSR1, SIGTERM and SIGINT only ask the program to stop. A second SIGINT ends the process.
void catch_stop_signals();
bool stop_was_signalled();

}  // namespace shardgrad::cli
