#pragma once

// Which training rows a run validates on.

#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::ctr::detail {

struct Holdout {
  RowChoice rows;
  bool meets_known_rows = false;  ///< whether an earlier run has trained on over a tenth of the data
  std::string note;               ///< for people, unless the rows are random ones
};

/// As a share of the rows.
double usual_holdout(Index rows);
/// Local. The row's time, or else a column such as a session, or else `HoldoutBy::random`.
std::string usual_holdout_by(const TrainConfig::Validation& given, const RowSample& sample,
                             const DataSchema& schema);
/// Whether that value of `holdout_by` takes the newest rows.
bool takes_newest(const std::string& by, const DataSchema& schema);

/// A collective that settles `holdout` and `holdout_by`, and chooses rows that none of the `earlier` runs has
/// trained on. It may find none.
Holdout hold_out(TrainConfig& config, bool has_eval, const RowSample& sample, const DataSchema& schema,
                 std::span<const RowPrints> earlier, const Communicator& world);

}  // namespace shardgrad::ctr::detail
