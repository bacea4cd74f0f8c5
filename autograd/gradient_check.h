#pragma once

#include <functional>
#include <vector>

#include "shardgrad/autograd/tape.h"

namespace shardgrad {

using Differentiable = std::function<Var(const std::vector<Var>& inputs)>;

/// The largest difference between the gradient that the tape gives for `function` at `inputs` and central
/// differences, relative where the gradient exceeds 1. The inputs are taken as float64. A right gradient
/// gives less than 1e-6 away from kinks; a gradient that is not finite gives infinity.
double gradient_error(const Differentiable& function, const std::vector<Tensor>& inputs);

}  // namespace shardgrad
