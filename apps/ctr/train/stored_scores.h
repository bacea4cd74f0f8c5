#pragma once

// The names under which an `Evaluation` is stored.

#include <cmath>

#include "shardgrad/apps/ctr/summary.h"
#include "shardgrad/io/schema/stored.h"

namespace shardgrad {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CalibrationBin, weight, prediction, label)
SHARDGRAD_STORED(Scores, examples, loss, auc, group_auc, calibration, calibration_curve, constant_loss,
                 accuracy, ndcg)
}  // namespace shardgrad

namespace shardgrad::ctr {

inline void to_json(nlohmann::json& json, const OutputScores& output) {
  json = {{"name", output.name},
          {"task", output.task},
          {"scores", output.scores},
          {"own_metrics", output.own_metrics},
          {"lower_is_better", output.lower_is_better}};
}

// A model's own metric may not be finite, which JSON stores as null.
inline void from_json(const nlohmann::json& json, OutputScores& output) {
  output = {json.at("name"), json.at("task"), json.at("scores")};
  output.lower_is_better = json.value("lower_is_better", output.lower_is_better);
  for (const nlohmann::json& metric : json.at("own_metrics"))
    output.own_metrics.emplace_back(metric.at(0), metric.at(1).get<std::optional<double>>().value_or(NAN));
}

}  // namespace shardgrad::ctr
