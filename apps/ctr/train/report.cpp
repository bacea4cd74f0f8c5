#include "shardgrad/apps/ctr/train/report.h"

#include <fmt/format.h>

#include "shardgrad/apps/runs/reports.h"

namespace shardgrad::ctr::detail {
namespace {

using namespace shardgrad::detail;

Json encode(const OutputScores& entry, bool with_curve) {
  Json json{{"examples", entry.scores.examples}};
  if (entry.task == Task::binary) json["auc"] = nullptr;
  for (const auto& [name, value] : figures_of(entry)) json[name] = value;
  if (!entry.lower_is_better.empty()) json["lower_is_better"] = entry.lower_is_better;
  for (const CalibrationBin& bin : entry.scores.calibration_curve) {
    if (with_curve)
      json["calibration_curve"].push_back(
          {{"weight", bin.weight}, {"prediction", bin.prediction}, {"label", bin.label}});
  }
  return json;
}

void add(Json& json, const Evaluation& evaluation, bool with_curve) {
  if (evaluation.empty()) return;
  json["eval"] = encode(evaluation.front(), with_curve);
  for (const OutputScores& entry : evaluation) {
    if (evaluation.size() > 1) json["eval"]["outputs"][entry.name] = encode(entry, false);
  }
}

void add(Json& json, const GrowthFigures& growth) {
  json["keys"] = growth.keys;
  json["keys_admitted"] = growth.admitted;
  json["keys_evicted"] = growth.evicted;
  if (growth.memory_hit_rate) json["memory_hit_rate"] = *growth.memory_hit_rate;
}

}  // namespace

Figures figures_of(const OutputScores& entry) {
  const Scores& scores = entry.scores;
  Figures figures;
  if (scores.auc) figures.emplace_back("auc", *scores.auc);
  if (scores.accuracy) figures.emplace_back("accuracy", *scores.accuracy);
  if (entry.task == Task::binary || entry.task == Task::multiclass)
    figures.emplace_back("logloss", scores.loss);
  if (entry.task == Task::regression) figures.emplace_back("rmse", std::sqrt(scores.loss));
  if (scores.calibration) figures.emplace_back("calibration", *scores.calibration);
  if (scores.group_auc) figures.emplace_back("group_auc", *scores.group_auc);
  if (scores.ndcg) figures.emplace_back("ndcg", *scores.ndcg);
  std::erase_if(figures, [&](const auto& figure) {
    return std::ranges::count(entry.own_metrics, figure.first, &Figures::value_type::first) > 0;
  });
  figures.insert(figures.end(), entry.own_metrics.begin(), entry.own_metrics.end());
  return figures;
}

double examples_per_second(const Summary& summary) {
  return summary.train_seconds > 0 ? static_cast<double>(summary.examples) / summary.train_seconds : 0;
}

std::string to_json(const Progress& progress) {
  Json json{{"step", progress.step},
            {"epoch", progress.epoch},
            {"examples", progress.examples},
            {"seconds", progress.seconds},
            {"train_loss", progress.train_loss},
            {"memory_bytes", progress.memory_bytes}};
  add(json, progress.growth);
  add(json, progress.evaluation, false);
  if (!progress.gradient_norms.empty()) json["gradient_norms"] = progress.gradient_norms;
  return readable(json);
}

std::string to_json(const Summary& summary) {
  Json json{{"steps", summary.steps},
            {"examples", summary.examples},
            {"train_seconds", summary.train_seconds},
            {"examples_per_second", examples_per_second(summary)},
            {"train_loss", summary.train_loss},
            {"skipped_rows", summary.skipped_rows}};
  add(json, summary.growth);
  add(json, summary.evaluation, true);
  if (!summary.evaluation_before.empty())
    json["eval_before"] = encode(summary.evaluation_before.front(), false);
  json["best_step"] = summary.best_step;
  if (summary.refit_steps > 0) json["refit_steps"] = summary.refit_steps;
  json["checkpoint"] = summary.checkpoint.empty() ? Json() : Json(summary.checkpoint);
  json["model_digest"] = summary.model_digest;
  if (!summary.changes.empty()) json["changes"] = summary.changes;
  json["warnings"] = summary.warnings;
  add_to_summary(json, summary.provenance, summary.profile);
  if (summary.search) {
    json["search"]["crosses"] = summary.search->crosses;
    for (const SearchReport::Entry& entry : summary.search->ranking)
      json["search"]["ranking"].push_back({{"settings", entry.settings},
                                           {"folder", entry.folder},
                                           {"folds", entry.folds},
                                           {"first_fold_loss", entry.first_fold_loss},
                                           {"loss", entry.loss},
                                           {"weight", entry.weight}});
  }
  return readable(json);
}

Figures scalars_of(const Progress& progress) {
  const GrowthFigures& growth = progress.growth;
  Figures scalars{{"tables/keys", growth.keys},
                  {"tables/admitted", growth.admitted},
                  {"tables/evicted", growth.evicted},
                  {"system/memory_bytes", progress.memory_bytes}};
  if (progress.train_loss) scalars.emplace_back("train/loss", *progress.train_loss);
  if (growth.memory_hit_rate) scalars.emplace_back("tables/memory_hit_rate", *growth.memory_hit_rate);
  for (const OutputScores& entry : progress.evaluation) {
    for (const auto& [name, value] : figures_of(entry))
      scalars.emplace_back(
          fmt::format("eval/{}{}", progress.evaluation.size() > 1 ? entry.name + "/" : "", name), value);
  }
  return scalars;
}

}  // namespace shardgrad::ctr::detail
