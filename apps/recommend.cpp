#include "shardgrad/apps/retrieval/programs/programs.h"

int main(int argc, char** argv) {
  return shardgrad::cli::run_program(argc, argv, shardgrad::retrieval::recommend_main);
}
