#include "shardgrad/core/precision.h"

namespace shardgrad {

Precision& PrecisionScope::in_force() {
  thread_local Precision precision = Precision::float32;
  return precision;
}

}  // namespace shardgrad
