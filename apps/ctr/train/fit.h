#pragma once

#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::ctr::detail {

/// How well a model predicted the label of some rows that it was not trained on.
struct Fit {
  Index examples = 0;
  double loss = 0;
  std::optional<double> auc;
  double positive_share = 0;  ///< of a binary label

  static Fit of(const Evaluation& evaluation);
  Scores scores() const { return {.examples = examples, .loss = loss, .auc = auc}; }

  void save_to(Metadata& metadata, const std::string& key) const;
  static std::optional<Fit> from(const Metadata& metadata, const std::string& key);
};

/// Where a model's metadata has the fit to its own run's validation rows.
constexpr const char* kOwnFit = "fit";

void warn_if_no_better_than_constant(const Evaluation& evaluation);
/// Whether a warning is that one.
bool is_about_the_fit(std::string_view warning);

/// For one model, on its own run's data and on new data.
void warn_if_far_worse(const Fit& on_own_data, const Fit& on_new_data, Task task);
/// For the model that a run started from and the one that it gives, on the same rows.
void warn_if_worse(const Fit& before, const Fit& after, Task task);

}  // namespace shardgrad::ctr::detail
