#pragma once

#include <vector>

#include "shardgrad/optim/rules.h"

namespace shardgrad::test {

inline std::vector<Rule> every_rule() {
  return {Sgd{0.1},  Momentum{0.1},   Momentum{0.1, 0.8, true},   Adagrad{0.1}, RowwiseAdagrad{0.1},
          Adam{0.1}, AdamW{0.1, 0.2}, Ftrl{0.1, 0.1, 0.3, 0.2, 1}};
}

}  // namespace shardgrad::test
