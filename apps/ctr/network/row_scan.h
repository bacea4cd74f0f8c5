#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/encode/row_groups.h"
#include "shardgrad/io/sources/order.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::ctr::detail {

/// Of this rank's blocks.
std::vector<BadRow> bad_rows_in(const Batch& batch);

/// Rows that a model is run on in order: all of a source, or its held-out rows.
class RowScan {
 public:
  /// The source and the schema must outlive it.
  RowScan(const Source& data, const DataSchema& schema, const EncoderOptions& options,
          std::optional<RowChoice> holdout = {})
      : held_out_(holdout ? std::make_shared<Subset>(data, *holdout) : nullptr),
        encoder_(schema, holdout ? *held_out_ : data, options) {}

  /// A collective, for a ranking: rows then come group by group, and the scan must stay where it is.
  void keep_groups_whole(const Communicator& world) {
    if (encoder_.schema().targets.front().task == Task::ranking) groups_.emplace(encoder_, world);
  }

  /// For a scan that will be repeated, so that it need not parse its rows again.
  void keep_examples() { keeps_examples_ = true; }
  /// For when the schema has changed.
  void forget_examples() {
    kept_.clear();
    kept_bytes_ = 0;
  }

  const Source& source() const { return encoder_.source(); }
  Index size() const { return encoder_.source().size(); }

  // Collectives, which can be stopped.
  /// Only reads the rows, to find the bad ones.
  void check(BadRowCount& bad_rows, const Communicator& communicator) const;
  /// Of scans of the same size, the batches with one number hold the same rows.
  Index batches(const Communicator& communicator) const { return batching_for(communicator).steps(); }
  Batch prepare(Network& network, Index number, BadRowCount& bad_rows) const;
  /// Evaluates each batch.
  void run(Network& network, BadRowCount& bad_rows,
           const std::function<void(const Batch&, const BatchOutputs&, bool is_last)>& visit,
           UnknownIds* unknown = nullptr) const;

  Batching batching_for(const Communicator& communicator) const;
  /// Local. `places` count the rows of the scan.
  Examples read(RowRange places) const;

 private:
  std::shared_ptr<const Source> held_out_;
  Encoder encoder_;
  std::optional<RowGroups> groups_;
  bool keeps_examples_ = false;
  mutable std::map<Index, Examples> kept_;  // by first place
  mutable Index kept_bytes_ = 0;
};

}  // namespace shardgrad::ctr::detail
