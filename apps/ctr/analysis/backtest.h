#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/ctr/observer.h"

namespace shardgrad::ctr::detail {

/// In seconds.
struct BacktestSpans {
  double every, last;
};

/// A span of time that has rows, and how two models that have not met them predict these.
struct BacktestPeriod {
  double start;
  OutputScores continued, frozen;
  bool is_trained = false;  ///< whether the continued model went on to learn from it
};

struct Backtest {
  std::vector<BacktestPeriod> periods;
  std::vector<std::string> warnings;
};

/// A collective that replays training period by period, in runs within `config.run.out`. Returns nothing if
/// it was asked to stop. `make_models` gives what loads a saved model.
std::optional<Backtest> backtest(const ModelRegistry& models,
                                 const std::function<ModelRegistry()>& make_models, TrainConfig config,
                                 const BacktestSpans& spans, Observer& observer, const Communicator& world);

}  // namespace shardgrad::ctr::detail
