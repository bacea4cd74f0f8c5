#pragma once

namespace shardgrad::retrieval {

// The whole of train_retrieval and of recommend. Their bodies lie in the library, since `retrieval::main`
// shares them.
int run_train_retrieval(int argc, char** argv);
int run_recommend(int argc, char** argv);

}  // namespace shardgrad::retrieval
