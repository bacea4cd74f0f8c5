#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/runs/estimate.h"

namespace shardgrad::ctr::detail {

/// How much a model's prediction of the label rests on each column.
struct Importance {
  struct OfColumn {
    std::string name;
    Estimate loss_rise;  ///< when each row has another row's value there
  };

  Task task = Task::binary;
  Index examples = 0;
  double loss = 0;
  std::vector<OfColumn> columns;  ///< the most important first
};

/// A collective that reads the data once, and scores it once more for each column.
Importance measure_importance(Network& network, const Source& data, Index seed);

}  // namespace shardgrad::ctr::detail
