#pragma once

#include "shardgrad/apps/retrieval/data/log.h"
#include "shardgrad/apps/retrieval/model/known_log.h"
#include "shardgrad/apps/runs/job.h"

namespace shardgrad::retrieval {

/// A run's rows, with those of the run that it continues. Nothing but the items' rows is counted yet.
struct TrainingLog {
  KnownLog all;
  Clock clock;
  RowsLeftOut left_out;
  Index users = 0;  ///< on all ranks
  bool continues_histories = false;
  Index rows_known_before = 0;
  double repeating_share = 0;  ///< of the rows, whose user has taken their item at an earlier time

  /// A collective. `card` is that of the start, if that has one.
  TrainingLog(const Source& data, const LogReading& reading, const Start& start, const ModelCard& card,
              const Communicator& world);
};

}  // namespace shardgrad::retrieval
