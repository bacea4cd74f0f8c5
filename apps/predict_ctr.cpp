#include "shardgrad/apps/ctr/programs/programs.h"

int main(int argc, char** argv) {
  using namespace shardgrad::ctr::detail;
  return predict_main(built_in_models(), {argv, argv + argc});
}
