#include "shardgrad/apps/cli/signals.h"
#include "shardgrad/apps/ctr/programs/programs.h"

int main(int argc, char** argv) {
  using namespace shardgrad;
  cli::catch_stop_signals();
  return cli::run_program(argc, argv,
                          [](const cli::Invocation& call) { return ctr::detail::train_main({}, call); });
}
