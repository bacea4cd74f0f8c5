#include "shardgrad/apps/ctr/programs/programs.h"

int main(int argc, char** argv) {
  using namespace shardgrad;
  return cli::run_program(argc, argv,
                          [](const cli::Invocation& call) { return ctr::detail::predict_main({}, call); });
}
