#include "shardgrad/apps/retrieval/programs/mains.h"

int main(int argc, char** argv) { return shardgrad::retrieval::run_train_retrieval(argc, argv); }
