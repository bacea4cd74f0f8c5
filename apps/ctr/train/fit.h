#pragma once

#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/summary.h"

namespace shardgrad::ctr::detail {

Fit fit_of(const OutputScores& output);

/// The share by which the losses of two sound models may differ on these rows.
double chance_share(const Fit& fit, Task task);

/// The same for one model at two nearby steps.
double wobble_share(const Fit& fit, Task task);

void warn_if_no_better_than_constant(const Evaluation& evaluation);

/// For the latest rows, whose labels may not have arrived yet. `rate` is that of all rows.
void warn_if_few_positives(const Fit& latest, double rate);

/// For one model, on its own run's data and on new data.
void warn_if_far_worse(const Fit& on_own_data, const Fit& on_new_data, Task task);
/// For the model that a run started from and the one that it gives, on the same rows.
void warn_if_worse(const Fit& before, const Fit& after, Task task);

}  // namespace shardgrad::ctr::detail
