// A model has too many weights to move one by one. Each variable therefore moves along a few directions: its
// gradient's signs, which show a wrong factor, and random ones, which show a missing term. Small moves drown
// in rounding and large ones cross kinks, so the best of several sizes counts.

#include "shardgrad/optim/model_check.h"

#include <cmath>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad {
namespace {

double total_of(const Var& x) { return sum(cast(x, DType::float64)).value().item(); }

Tensor random_signs(const Tensor& like, const Random& random) {
  Tensor signs = Tensor::empty(like.shape());
  for (Index i = 0; i < signs.size(); ++i) signs.data<float>()[i] = random.below(2, i) == 0 ? -1 : 1;
  return signs.cast(like.dtype());
}

double error_of(const AnyVariable& variable, const IndexedSlices& gradient, double rounding,
                const std::function<double()>& loss) {
  const Var start = variable.sparse_read(gradient.indices), slopes = gradient.values;
  const double length = std::sqrt(total_of(square(cast(slopes, DType::float64))));
  double worst = 0;
  for (const Var& direction : {(slopes > 0) - (slopes < 0), Var(random_signs(gradient.values, Random(1))),
                               Var(random_signs(gradient.values, Random(2)))}) {
    double best = HUGE_VAL;
    for (const double step : {3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5}) {
      const Var above = start + step * direction, below = start - step * direction;
      variable.scatter_update({gradient.indices, above.value()});
      const double higher = loss();
      variable.scatter_update({gradient.indices, below.value()});
      const double found = higher - loss(), expected = total_of((above - below) * slopes);
      const double scale = std::max(std::abs(expected), 2 * step * length);
      // A move that is lost in rounding shows nothing, unless all are.
      if (best < HUGE_VAL && scale * kSoundModelError < rounding) break;
      best = std::min(best, std::abs(found - expected) / (scale + rounding / kSoundModelError));
    }
    worst = std::max(worst, best);
  }
  variable.scatter_update({gradient.indices, start.value()});
  return worst;
}

}  // namespace

std::map<std::string, std::optional<double>> gradient_errors(const VariableStore& store,
                                                             const std::function<Var()>& losses) {
  if (store.communicator().size() > 1)
    fail<InputError>("gradients are checked on one process, and not on {}", store.communicator().size());
  std::vector<std::pair<Variable, Tensor>> states;
  for (const AnyVariable& variable : store.frozen_variables()) {
    if (variable.is_replicated()) states.emplace_back(Variable(variable), Variable(variable).to_tensor());
  }
  const auto restore_states = [&] {
    for (const auto& [variable, value] : states) variable.assign(value);
  };
  // Each pass has the same dropout, and finds the running state as the first did.
  const auto loss = [&] {
    const Tape tape(Random(), 0, Tape::Checking::unchecked);
    const double total = total_of(losses());
    restore_states();
    return total;
  };
  std::vector<std::pair<AnyVariable, IndexedSlices>> gradients;
  double rounding = 0;
  {
    Tape tape{Random()};
    const Var first = losses();
    rounding = 0x1p-21 * std::sqrt(total_of(square(first)));
    tape.backward(first);
    for (const AnyVariable& variable : store.trainable_variables())
      gradients.emplace_back(variable, gradient_of(tape, variable));
  }
  restore_states();
  std::map<std::string, std::optional<double>> errors;
  for (const auto& [variable, gradient] : gradients)
    errors[variable.name()] =
        gradient.size() == 0 ? std::nullopt : std::optional(error_of(variable, gradient, rounding, loss));
  return errors;
}

}  // namespace shardgrad
