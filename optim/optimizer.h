#pragma once

#include <map>
#include <memory>

#include "shardgrad/core/error.h"
#include "shardgrad/dist/lookup.h"
#include "shardgrad/dist/store.h"
#include "shardgrad/optim/rules.h"
#include "shardgrad/optim/schedule.h"

namespace shardgrad {

/// Thrown on every rank, before any weight or slot has changed.
class NonFiniteError : public Error {
 public:
  using Error::Error;
};

using VariableFilter = std::function<bool(const AnyVariable&)>;
/// Matches names against a shell pattern, in which `*` crosses slashes too.
VariableFilter named(std::string pattern);

struct VariableGroup {
  VariableFilter members;
  Rule rule;
  double l2 = 0;
};

struct OptimizerOptions {
  Schedule schedule;
  /// Gradients whose norm over all variables and ranks exceeds this are scaled down to it; 0 for no limit.
  double clip_norm = 0;
  /// Adds l2 × w to the (clipped) gradient of each row that is updated.
  double l2 = 0;
  /// The first group that a variable is in gives its rule and L2 instead.
  std::vector<VariableGroup> groups;
  /// Those that it updates, for a store with several optimizers. By default, all that are trainable.
  VariableFilter variables;
};

namespace detail {
class Updater;
}

/// Updates a store's trainable variables. Each update is a collective that adds the gradients of all ranks
/// and lookups, changes each touched row once, on its owner, and advances the store's step.
/// Other rows do not move. The first update warns of variables that get no gradient, and of empty groups.
class Optimizer {
 public:
  Optimizer(const VariableStore& store, const Rule& rule, const OptimizerOptions& options = {});

  /// These return the norm of the summed gradient, before clipping.
  double minimize(Tape& tape, const Var& loss);
  /// After `tape.backward`.
  double apply(const Tape& tape);
  /// Ranks may give different variables, or none.
  double apply(const std::vector<SparseGradient>& gradients);

  /// Its own updates, which the schedule follows and checkpoints hold. One that is made again with the same
  /// slots and `variables` goes on counting.
  Index steps() const;

  /// Of the last update, by variable and before clipping. A `BlockStep` takes them only after
  /// `measure_next_update` on every rank.
  const std::map<std::string, double>& gradient_norms() const;
  void measure_next_update();

  /// For `BlockStep`.
  detail::Updater& updater() const { return *updater_; }

 private:
  std::shared_ptr<detail::Updater> updater_;
};

namespace detail {
/// A collective that throws the error again, with the `cause` of the lowest rank that knows one.
[[noreturn]] void fail_with_cause(const NonFiniteError& error, const std::string& cause,
                                  const Communicator& world);
}  // namespace detail

/// This rank's gradient of a variable on a tape, after `backward`: all uses summed, one entry for each row.
IndexedSlices gradient_of(const Tape& tape, const AnyVariable& variable);

}  // namespace shardgrad
