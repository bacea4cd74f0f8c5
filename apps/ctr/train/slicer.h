#pragma once

#include "shardgrad/apps/ctr/train/known_rows.h"
#include "shardgrad/core/random.h"
#include "shardgrad/io/encode/encoder.h"

namespace shardgrad::ctr::detail {

/// Deals training rows into the slices of statistic_tables.h, so that a row knows as little of its own slice
/// as a held-out row does of its like: by time, by place in the data, in whole groups, or at random.
class Slicer {
 public:
  /// Local. `is_trained` picks the rows by number. If earlier rows have been
  /// counted, even rows of one time have something to see.
  Slicer(const RowSample& sample, const DataSchema& schema, const TrainConfig& config,
         const std::function<bool(Index)>& is_trained, bool has_earlier_rows, KnownRows known = {});

  /// Whether a row sees only the slices before its own, and not all others.
  bool is_ordered() const { return rule_ == Rule::time || rule_ == Rule::place; }
  /// The column whose values stay together, if there is one.
  const std::string& group() const { return group_; }
  int operator()(const RowPlace& row) const;

 private:
  enum class Rule : std::uint8_t { time, place, group, random };

  Rule rule_ = Rule::random;
  std::string group_;
  std::vector<double> cuts_;  // the time or row number at which each slice but the first begins
  Random random_;
  KnownRows known_;
};

}  // namespace shardgrad::ctr::detail
