#pragma once

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/io/data/order.h"

namespace shardgrad::ctr::detail {

/// Counts the bad rows of one pass over some data, and stops the run once there are more than allowed.
struct BadRowCount {
  Index allowed = 0;
  Index seen = 0;
  bool reports = true;
  std::string remedy = "; mend it, or pass --skip-bad-rows N";

  /// A collective over the batch that was just read. Its message is the same on any rank count.
  void add(const Network& network, const Dataset& data);
};

/// Rows that a model is run on in order: all of some data, or its held-out rows.
class RowScan {
 public:
  RowScan(const Dataset& data, const DataSchema& schema, const ParseOptions& options,
          std::optional<Holdout> holdout = {})
      : data_(&data), parser_(schema, data, options), holdout_(holdout) {}

  /// A collective that calls `visit` after the network has read each batch.
  void for_each_batch(Network& network, BadRowCount& bad_rows, const std::function<void()>& visit) const;

 private:
  const Dataset* data_;
  Parser parser_;
  std::optional<Holdout> holdout_;
};

/// Metrics for each output of a network that has a target.
class Scoreboard {
 public:
  struct Entry {
    std::string name;
    Task task;
    Scores scores;
  };

  explicit Scoreboard(const Network& network);
  /// What `Network::evaluate` gave for the batch in hand.
  void add(const std::vector<std::vector<Tensor>>& results);
  /// A collective.
  std::vector<Entry> finish();

 private:
  const Network* network_;
  std::vector<Metrics> metrics_;
};
using Evaluation = std::vector<Scoreboard::Entry>;

/// A collective.
Evaluation evaluate(Network& network, const RowScan& rows, BadRowCount& bad_rows);

/// The training batches.
class TrainingFeed {
 public:
  TrainingFeed(const Dataset& data, const DataSchema& schema, const TrainFlags& flags);

  const Batching& batching() const { return batching_; }
  /// A collective that has the network read the batch of the run's `step`, counted from 0.
  void read(Network& network, Index step);

 private:
  Parser parser_;
  Holdout holdout_;
  Batching batching_;
  std::vector<BlockStream> streams_;
};

}  // namespace shardgrad::ctr::detail
