#pragma once

// A moving average of the dense weights scores better than the last of a noisy series. Between steps the
// variables hold that average, so whatever validates, saves or exports them needs to know nothing of it. The
// weights that the optimizer moves wait in the slot `last_weights`; a slot of zeros has none. All of this is
// local, and alike on every rank.

#include "shardgrad/dist/store.h"

namespace shardgrad {

/// While it lives, the variables hold the weights that the optimizer moves, and the slots the average.
class LastWeightsScope {
 public:
  explicit LastWeightsScope(const VariableStore& store);
  LastWeightsScope(const LastWeightsScope&) = delete;
  LastWeightsScope& operator=(const LastWeightsScope&) = delete;
  ~LastWeightsScope();

  /// After a step. The average reaches over about the last tenth of the store's steps, and 1,000 at most. If
  /// training has gone on from `first_step` with new data, it takes a third of the steps since.
  void update_average(Index first_step = 0) const;

 private:
  const VariableStore& store_;
};

/// For a run that goes on from the average, and no longer keeps one.
void forget_last_weights(const VariableStore& store);

}  // namespace shardgrad
