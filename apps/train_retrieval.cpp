#include "shardgrad/apps/retrieval/programs/programs.h"
#include "shardgrad/core/base/signals.h"

int main(int argc, char** argv) {
  shardgrad::detail::catch_stop_signals();
  return shardgrad::cli::run_program(argc, argv, shardgrad::retrieval::train_main);
}
