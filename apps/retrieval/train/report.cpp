#include "shardgrad/apps/retrieval/train/train.h"

#include <fmt/format.h>

#include "shardgrad/core/base/terminal.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::retrieval {
namespace {

Json figures_in(const Metrics& metrics) {
  return {{"recall", metrics.recall},
          {"ndcg", metrics.ndcg},
          {"mrr", metrics.mrr},
          {"coverage", metrics.coverage}};
}

Json json_of(const Evaluation& evaluation) {
  Json json = figures_in(evaluation.model);
  json["top"] = evaluation.top;
  json["users"] = evaluation.model.users;
  json["unknown_users"] = evaluation.model.unknown_users;
  json["popular"] = figures_in(evaluation.popular);
  return json;
}

std::string table_of(const std::string& title, const Evaluation& evaluation) {
  const auto line = [](std::string_view name, const Metrics& metrics) {
    return fmt::format("\n  {:<9}{:12.4f}{:12.4f}{:12.4f}{:12.4f}", name, metrics.recall, metrics.ndcg,
                       metrics.mrr, metrics.coverage);
  };
  const auto at_top = [&](std::string_view name) { return fmt::format("{}@{}", name, evaluation.top); };
  return fmt::format("\n{}, {} users:\n{:>23}{:>12}{:>12}{:>12}", title, evaluation.model.users,
                     at_top("Recall"), at_top("NDCG"), at_top("MRR"), "coverage") +
         line("model", evaluation.model) + line("popular", evaluation.popular);
}

}  // namespace

std::string to_json(const Progress& progress) {
  Json json{{"step", progress.step},
            {"rows", progress.holds_out ? "kept" : "all"},
            {"epoch", progress.epoch},
            {"examples", progress.examples},
            {"seconds", progress.seconds},
            {"train_loss", progress.train_loss},
            {"memory_bytes", progress.memory_bytes}};
  if (progress.validation) json["eval"] = json_of(*progress.validation);
  return readable(json);
}

std::string to_json(const Summary& summary) {
  Json json{{"users", summary.users},
            {"items", summary.items},
            {"skipped_rows", summary.skipped_rows},
            {"steps", summary.run.steps()},
            {"examples", summary.run.state.examples},
            {"epochs", summary.epochs},
            {"train_seconds", summary.run.state.seconds},
            {"epoch_seconds", summary.epoch_seconds},
            {"train_loss", summary.train_loss}};
  if (summary.eval || summary.validation)
    json["eval"] = json_of(summary.eval ? *summary.eval : summary.validation.value());
  if (summary.validation) json["validation"] = json_of(*summary.validation);
  json["best_step"] = summary.run.best_step;
  json["checkpoint"] = summary.run.checkpoint.empty() ? Json() : Json(summary.run.checkpoint);
  json["model_digest"] = summary.run.model_digest;
  if (!summary.run.state.changes.empty()) json["changes"] = summary.run.state.changes;
  json["warnings"] = summary.run.state.warnings;
  json["build"] = Build::current().to_report();
  return readable(json);
}

std::vector<std::pair<std::string, double>> scalars_of(const Progress& progress) {
  std::vector<std::pair<std::string, double>> scalars{{"system/memory_bytes", progress.memory_bytes}};
  if (progress.train_loss) scalars.emplace_back("train/loss", *progress.train_loss);
  if (!progress.validation) return scalars;
  const Json model = figures_in(progress.validation->model),
             popular = figures_in(progress.validation->popular);
  for (const auto& [name, value] : model.items()) {
    scalars.emplace_back("eval/" + name, value);
    scalars.emplace_back("popular/" + name, popular.at(name));
  }
  return scalars;
}

std::string to_text(const Progress& progress) {
  std::string line =
      fmt::format("step {}  epoch {:.2f}  {} examples  {}  loss {:.4f}  {}", progress.step, progress.epoch,
                  short_count(static_cast<double>(progress.examples)), short_time(progress.seconds),
                  progress.train_loss.value_or(0), short_bytes(static_cast<double>(progress.memory_bytes)));
  if (const std::optional<Evaluation>& scores = progress.validation)
    line += fmt::format("  Recall@{} {:.4f} (popular {:.4f})", scores->top, scores->model.recall,
                        scores->popular.recall);
  return line;
}

std::string to_text(const Summary& summary) {
  std::string text = fmt::format("trained {} steps on {} examples in {:.1f} s", summary.run.steps(),
                                 summary.run.state.examples, summary.run.state.seconds);
  if (summary.skipped_rows > 0) text += fmt::format(", skipped {} bad rows", summary.skipped_rows);
  text += fmt::format("\nmodel of {:.4g} epochs: {} items, digest {}", summary.epochs, summary.items,
                      summary.run.model_digest);
  if (summary.validation) text += table_of("held-out rows", *summary.validation);
  if (summary.eval) text += table_of("eval", *summary.eval);
  return text;
}

}  // namespace shardgrad::retrieval
