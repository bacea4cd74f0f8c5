#pragma once

#include "shardgrad/apps/ctr/network/row_scan.h"

namespace shardgrad::ctr::detail {

/// Rows that a trial does not train on. Every rank has them all, in order.
struct HeldOut {
  Task task;
  std::vector<float> labels, weights;

  static HeldOut of(const RowScan& rows, Task task);

  Index size() const { return std::ssize(labels); }
  void append(const HeldOut& more);

  /// The mean over the rows, of which `outputs` may cover only the first.
  double loss_of(std::span<const float> outputs) const;
};

/// Local. Visits all rows of a scan, a block at a time.
void for_each_block(const RowScan& rows, const std::function<void(const Examples&)>& visit);

/// A collective that gives every rank the label's output for each row.
std::vector<float> outputs_for(const RowScan& rows, Network& network);

}  // namespace shardgrad::ctr::detail
