#include "shardgrad/apps/ctr/train/run_state.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr const char* kFitBefore = "run/fit_before";

}  // namespace

template <class Visit>
void RunState::for_each_field(Visit visit) {
  visit("first_step", first_step);
  visit("examples", examples);
  visit("skipped_rows", skipped_rows);
  visit("seconds", seconds);
  visit("epoch_loss", epoch_loss);
  visit("epoch_rows", epoch_rows);
  visit("window_loss", window_loss);
  visit("window_rows", window_rows);
  validations.for_each_field(visit);
  visit("metrics_bytes", metrics_bytes);
  visit("admitted", admitted);
  visit("evicted", evicted);
  visit("frozen_keys", frozen_keys);
  visit("fused_multiply_add", fused_multiply_add);
  visit("train_rows", train_rows);
  visit("first_loss", first_loss);
  visit("unreported_step", unreported_step);
  visit("counted_step", counted_step);
  visit("weight_scale", weight_scale);
  visit("changes", changes);
  visit("warnings", warnings);
}

void RunState::save_to(Metadata& metadata) const {
  save_state(*this, metadata);
  if (fit_before) fit_before->save_to(metadata, kFitBefore);
}

RunState RunState::from(const Metadata& metadata) {
  auto state = load_state<RunState>(metadata);
  state.fit_before = Fit::from(metadata, kFitBefore);
  return state;
}

}  // namespace shardgrad::ctr::detail
