#include "shardgrad/dist/table/step_counter.h"

#include <algorithm>

#include "shardgrad/autograd/ops/tape_access.h"

namespace shardgrad::detail {
namespace {

std::recursive_mutex counters_mutex;
std::vector<const StepCounter*> live_counters;

}  // namespace

StepCounter::StepCounter(std::shared_ptr<Context> context, std::string kind)
    : context_(std::move(context)), name_(std::move(kind)) {
  const std::scoped_lock lock(counters_mutex);
  const auto is_twin = [&](const StepCounter* other) {
    return other->context_ == context_ && other->name_ == name_;
  };
  while (std::ranges::any_of(live_counters, is_twin)) name_ += '+';
  live_counters.push_back(this);
  seed_tapes_after_step(*context_);
}

StepCounter::~StepCounter() {
  const std::scoped_lock lock(counters_mutex);
  std::erase(live_counters, this);
}

Index StepCounter::steps() const {
  const std::map<std::string, Index>& all = context_->optimizer_steps;
  if (all.empty()) return context_->step;
  return all.contains(name_) ? all.at(name_) : 0;
}

void StepCounter::count() const {
  const Index done = steps() + 1;
  const std::scoped_lock lock(counters_mutex);
  context_->optimizer_steps[name_] = done;
  ++context_->step;
  seed_tapes_after_step(*context_);
}

void seed_tapes_after_step(const Context& changed) {
  const std::scoped_lock lock(counters_mutex);
  std::vector<const Context*> stores;
  Random stream = Random().fork(changed.communicator.rank());
  for (const StepCounter* counter : live_counters) {
    const Context* store = counter->context_.get();
    if (std::ranges::count(stores, store) > 0) continue;
    stores.push_back(store);
    stream = stream.fork(store->random.fork("plain tapes").bits(store->step));
  }
  if (std::ranges::count(stores, &changed) > 0) seed_plain_tapes(stream);
}

}  // namespace shardgrad::detail
