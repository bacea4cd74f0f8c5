#pragma once

#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

struct ExampleAt {
  const Examples* examples;
  Index row;
};

/// `base`, with each example's features of each column taken from where `pick` says.
Examples with_features(Examples base, const Inputs& inputs,
                       const std::function<ExampleAt(Index row, std::size_t column)>& pick);

}  // namespace shardgrad::ctr::detail
