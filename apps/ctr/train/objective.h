#pragma once

#include "shardgrad/apps/ctr/network/network.h"

namespace shardgrad::ctr::detail {

/// What early stopping makes as small as it can.
class Objective {
 public:
  /// Throws, and lists the choices, if `stop_on` names no metric of this run. The network must outlive it.
  Objective(const TrainConfig& config, const Network& network);

  double of(const Evaluation& evaluation) const;

  /// On separable data a log loss falls by any share for ever, so a change must also be more than this.
  double least_change() const { return least_change_; }

 private:
  struct Figure {
    std::string output, name;
    bool rises;
  };

  const Network* network_;
  std::optional<Figure> figure_;  // none for the loss
  double least_change_;
};

}  // namespace shardgrad::ctr::detail
