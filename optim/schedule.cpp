#include "shardgrad/optim/schedule.h"

#include <cmath>
#include <numbers>

#include "shardgrad/core/error.h"

namespace shardgrad {

Schedule warm_up(Index steps, Schedule then) {
  if (steps < 0) fail("warm_up: steps must not be negative, but are {}", steps);
  return [steps, then = std::move(then)](Index done) {
    if (done < steps) return static_cast<double>(done + 1) / static_cast<double>(steps);
    return then ? then(done - steps) : 1;
  };
}

Schedule step_decay(Index every, double factor) {
  if (every < 1) fail("step_decay: every must be at least 1, not {}", every);
  return [=](Index done) { return std::pow(factor, done / every); };
}

Schedule cosine_decay(Index steps, double floor) {
  if (steps < 1) fail("cosine_decay: steps must be at least 1, not {}", steps);
  return [=](Index done) {
    const double progress = static_cast<double>(std::min(done, steps)) / static_cast<double>(steps);
    return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  };
}

}  // namespace shardgrad
