#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/core/base/signals.h"

int main(int argc, char** argv) {
  using namespace shardgrad;
  shardgrad::detail::catch_stop_signals();
  return cli::run_program(argc, argv,
                          [](const cli::Invocation& call) { return ctr::detail::train_main({}, call); });
}
