#include "shardgrad/apps/ctr/train/report.h"

#include "shardgrad/io/files/json.h"

namespace shardgrad::ctr::detail {
namespace {

using Figures = std::vector<std::pair<std::string, double>>;

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Figures figures_of(const Scoreboard::Entry& entry) {
  const Scores& scores = entry.scores;
  Figures figures;
  if (scores.auc) figures.emplace_back("auc", *scores.auc);
  figures.emplace_back(entry.task == Task::binary ? "logloss" : "rmse",
                       entry.task == Task::binary ? scores.loss : std::sqrt(scores.loss));
  if (scores.calibration) figures.emplace_back("calibration", *scores.calibration);
  if (scores.group_auc) figures.emplace_back("group_auc", *scores.group_auc);
  return figures;
}

Json encode(const Scoreboard::Entry& entry, bool with_curve) {
  Json json{{"examples", entry.scores.examples}};
  if (entry.task == Task::binary) json["auc"] = nullptr;
  for (const auto& [name, value] : figures_of(entry)) json[name] = value;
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
  for (const Scoreboard::Entry& entry : evaluation) {
    if (evaluation.size() > 1) json["eval"]["outputs"][entry.name] = encode(entry, false);
  }
}

void add(Json& json, const GrowthFigures& growth) {
  json["keys"] = growth.keys;
  json["keys_admitted"] = growth.admitted;
  json["keys_evicted"] = growth.evicted;
  if (growth.memory_hit_rate) json["memory_hit_rate"] = *growth.memory_hit_rate;
}

double rate(Index examples, double seconds) {
  return seconds > 0 ? static_cast<double>(examples) / seconds : 0;
}

}  // namespace

std::string to_json(const Progress& progress) {
  Json json{{"step", progress.step},
            {"epoch", progress.epoch},
            {"examples", progress.examples},
            {"seconds", progress.seconds},
            {"train_loss", or_null(progress.train_loss)},
            {"memory_bytes", progress.memory_bytes}};
  add(json, progress.growth);
  add(json, progress.evaluation, false);
  return readable(json);
}

std::string to_json(const Summary& summary) {
  Json json{{"steps", summary.steps},
            {"examples", summary.examples},
            {"train_seconds", summary.train_seconds},
            {"examples_per_second", rate(summary.examples, summary.train_seconds)},
            {"train_loss", or_null(summary.train_loss)},
            {"skipped_rows", summary.skipped_rows}};
  add(json, summary.growth);
  add(json, summary.evaluation, true);
  json["best_step"] = summary.best_step;
  json["checkpoint"] = summary.checkpoint.empty() ? Json() : Json(summary.checkpoint);
  json["model_digest"] = summary.model_digest;
  if (const std::optional<StepProfile>& steps = summary.profile) {
    json["profile"] = {{"bytes_per_step", steps->bytes}, {"messages_per_step", steps->messages}};
    for (std::size_t i = 0; i < kPhaseNames.size(); ++i)
      json["profile"]["milliseconds_per_step"][std::string(kPhaseNames[i])] = steps->milliseconds[i];
  }
  return readable(json);
}

std::string to_text(const Evaluation& evaluation) {
  const std::map<std::string, std::string> titles = {{"auc", "AUC"},
                                                     {"logloss", "log loss"},
                                                     {"rmse", "RMSE"},
                                                     {"calibration", "calibration"},
                                                     {"group_auc", "group AUC"}};
  std::string text;
  for (const Scoreboard::Entry& entry : evaluation) {
    if (evaluation.size() > 1) text += entry.name + ": ";
    for (const auto& [name, value] : figures_of(entry))
      text += fmt::format("{} {:.6f}  ", titles.at(name), value);
    text += fmt::format("({} examples)\n", entry.scores.examples);
  }
  return text;
}

std::string to_text(const Summary& summary) {
  std::string text = fmt::format("trained {} steps on {} examples in {:.1f} s ({} a second)", summary.steps,
                                 summary.examples, summary.train_seconds,
                                 short_count(rate(summary.examples, summary.train_seconds)));
  if (summary.train_loss) text += fmt::format(", loss {:.5f}", *summary.train_loss);
  if (summary.skipped_rows > 0) text += fmt::format(", skipped {} bad rows", summary.skipped_rows);
  text += fmt::format("\nmodel of step {}: {} keys, digest {}\n{}", summary.best_step, summary.growth.keys,
                      summary.model_digest, to_text(summary.evaluation));
  if (const std::optional<StepProfile>& steps = summary.profile) {
    text += fmt::format("each step sends {} in {:.1f} messages from the busiest rank, and takes on rank 0:\n",
                        short_bytes(std::llround(steps->bytes)), steps->messages);
    for (std::size_t i = 0; i < kPhaseNames.size(); ++i)
      text += fmt::format("  {:<9}{:9.3f} ms\n", kPhaseNames[i], steps->milliseconds[i]);
  }
  return text;
}

Figures scalars_of(const Progress& progress) {
  const GrowthFigures& growth = progress.growth;
  Figures scalars{{"tables/keys", growth.keys},
                  {"tables/admitted", growth.admitted},
                  {"tables/evicted", growth.evicted},
                  {"system/memory_bytes", progress.memory_bytes}};
  if (progress.train_loss) scalars.emplace_back("train/loss", *progress.train_loss);
  if (growth.memory_hit_rate) scalars.emplace_back("tables/memory_hit_rate", *growth.memory_hit_rate);
  for (const Scoreboard::Entry& entry : progress.evaluation) {
    for (const auto& [name, value] : figures_of(entry))
      scalars.emplace_back(
          fmt::format("eval/{}{}", progress.evaluation.size() > 1 ? entry.name + "/" : "", name), value);
  }
  return scalars;
}

std::string short_count(double count) {
  return count >= 1e9   ? fmt::format("{:.2f}G", count / 1e9)
         : count >= 1e6 ? fmt::format("{:.2f}M", count / 1e6)
         : count >= 1e4 ? fmt::format("{:.0f}k", count / 1e3)
                        : fmt::format("{:.0f}", count);
}

std::string short_bytes(Index bytes) {
  const auto size = static_cast<double>(bytes);
  return size >= 1e9   ? fmt::format("{:.2f} GB", size / 1e9)
         : size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6)
         : size >= 1e3 ? fmt::format("{:.1f} kB", size / 1e3)
                       : fmt::format("{} B", bytes);
}

}  // namespace shardgrad::ctr::detail
