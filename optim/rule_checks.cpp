// Settings with which a built-in rule would turn finite gradients into weights that are not.

#include <cmath>

#include "shardgrad/core/error.h"
#include "shardgrad/optim/rules.h"

namespace shardgrad {
namespace {

void require_not_negative(std::string_view rule, std::string_view setting, double value) {
  if (!std::isfinite(value) || value < 0)
    fail("{}: {} must be finite and not negative, but is {}", rule, setting, value);
}

void require_fraction(std::string_view rule, std::string_view setting, double value) {
  if (!(value >= 0 && value < 1)) fail("{}: {} must be at least 0 and below 1, not {}", rule, setting, value);
}

void check_adagrad(std::string_view rule, double initial_accumulator, double epsilon) {
  require_not_negative(rule, "initial_accumulator", initial_accumulator);
  require_not_negative(rule, "epsilon", epsilon);
  if (initial_accumulator + epsilon == 0)
    fail("{}: initial_accumulator and epsilon must not both be 0", rule);
}

void check_adam(std::string_view rule, double beta1, double beta2, double epsilon) {
  require_fraction(rule, "beta1", beta1);
  require_fraction(rule, "beta2", beta2);
  if (!(epsilon > 0)) fail("{}: epsilon must be positive, not {}", rule, epsilon);
}

}  // namespace

void Momentum::check() const { require_fraction("Momentum", "momentum", momentum); }
void Adagrad::check() const { check_adagrad("Adagrad", initial_accumulator, epsilon); }
void RowwiseAdagrad::check() const { check_adagrad("RowwiseAdagrad", initial_accumulator, epsilon); }
void Adam::check() const { check_adam("Adam", beta1, beta2, epsilon); }

void AdamW::check() const {
  check_adam("AdamW", beta1, beta2, epsilon);
  require_not_negative("AdamW", "weight_decay", weight_decay);
}

void Ftrl::check() const {
  require_not_negative("Ftrl", "initial_accumulator", initial_accumulator);
  require_not_negative("Ftrl", "l1", l1);
  require_not_negative("Ftrl", "l2", l2);
  require_not_negative("Ftrl", "beta", beta);
}

}  // namespace shardgrad
