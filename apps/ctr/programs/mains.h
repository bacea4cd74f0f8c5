#pragma once

namespace shardgrad::ctr::detail {

// The whole of train_ctr and of predict_ctr. Their bodies lie in the library, since `ctr::main` shares them.
int run_train_ctr(int argc, char** argv);
int run_predict_ctr(int argc, char** argv);

}  // namespace shardgrad::ctr::detail
