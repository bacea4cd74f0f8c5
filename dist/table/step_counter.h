#pragma once

#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {

/// The steps of one optimizer. They are kept in its store under a name that a resumed program arrives at too.
class StepCounter {
 public:
  /// Counters of one `kind` that live at the same time are told apart by their order.
  StepCounter(std::shared_ptr<Context> context, std::string kind);
  StepCounter(const StepCounter&) = delete;
  StepCounter& operator=(const StepCounter&) = delete;
  ~StepCounter();

  /// The first optimizer of a store starts at the store's step, and any other at 0.
  Index steps() const;
  /// Advances the store's step too.
  void count() const;

 private:
  friend void seed_tapes_after_step(const Context& changed);

  std::shared_ptr<Context> context_;
  std::string name_;
};

/// Has plain tapes draw by this rank, and by the seeds and steps of all stores that have an optimizer. Going
/// by one store alone, two that take turns would repeat each other's dropout.
void seed_tapes_after_step(const Context& changed);

}  // namespace shardgrad::detail
