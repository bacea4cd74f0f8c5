#pragma once

#include <functional>
#include <map>
#include <optional>

#include "shardgrad/dist/store.h"

namespace shardgrad {

/// Differences below this are rounding and kinks.
constexpr double kSoundModelError = 0.03;

/// Holds the gradient of the sum of `losses` against central differences in float32, for each trainable
/// variable of a store on one process. Gives each one's error as a share of its gradient's length, or nothing
/// if it gets no gradient. The variables end as they were.
std::map<std::string, std::optional<double>> gradient_errors(const VariableStore& store,
                                                             const std::function<Var()>& losses);

}  // namespace shardgrad
