#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/io/data/encoder.h"
#include "shardgrad/io/data/order.h"

namespace shardgrad::ctr::detail {

/// Counts the bad rows of one pass over some data, and throws once there are more than allowed.
struct BadRowCount {
  std::optional<Index> allowed;  ///< nothing where rows cannot be skipped
  Index seen = 0;
  bool warns = true;

  /// A collective. Its message is the same on any rank count.
  void add(const Batch& batch, const Source& data, const Communicator& communicator);
};

/// Rows that a model is run on in order: all of a source, or its held-out rows.
class RowScan {
 public:
  /// The source and the schema must outlive it.
  RowScan(const Source& data, const DataSchema& schema, const EncoderOptions& options,
          std::optional<Holdout> holdout = {})
      : encoder_(schema, data, options), holdout_(holdout) {}

  /// A collective that evaluates each batch, for as long as `visit` returns true on all ranks alike.
  /// Returns whether it reached the end.
  bool run(Network& network, BadRowCount& bad_rows,
           const std::function<bool(const Batch&, const BatchOutputs&)>& visit) const;

 private:
  Examples read(RowRange places) const;

  Encoder encoder_;
  std::optional<Holdout> holdout_;
};

}  // namespace shardgrad::ctr::detail
