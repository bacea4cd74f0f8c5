#include "shardgrad/apps/ctr/programs/mains.h"

int main(int argc, char** argv) { return shardgrad::ctr::detail::run_predict_ctr(argc, argv); }
