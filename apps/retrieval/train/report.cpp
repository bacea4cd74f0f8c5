#include "shardgrad/apps/retrieval/train/train.h"

#include <fmt/format.h>

#include "shardgrad/apps/runs/reports.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::retrieval {
namespace {

std::string table_of(const std::string& title, const Evaluation& evaluation,
                     const std::map<std::string, double>& gains) {
  const Metrics& model = evaluation.model;
  const std::size_t width = std::max<std::size_t>(11, evaluation.sources.back().first.size());
  const auto line = [&](const std::string& name, const Metrics& metrics) {
    std::string text = fmt::format("\n  {:<{}}{:10.4f}{:10.4f}{:10.4f}{:10.4f}", name, width, metrics.recall,
                                   metrics.ndcg, metrics.mrr, metrics.coverage);
    if (model.new_users > 0)
      text += fmt::format("{:10.4f}{:10.4f}", metrics.known_recall, metrics.new_recall);
    return gains.contains(name) ? text + fmt::format("  adds {:+.4f}", gains.at(name)) : text;
  };
  const auto at_top = [&](std::string_view name) { return fmt::format("{}@{}", name, evaluation.top); };
  std::string table =
      fmt::format("\n{}, {} users, of whom {} are new:\n{:>{}}{:>10}{:>10}{:>10}", title, model.users,
                  model.new_users, at_top("Recall"), width + 12, at_top("NDCG"), at_top("MRR"), "coverage");
  if (model.new_users > 0) table += fmt::format("{:>10}{:>10}", "known", "new");
  table += line("model", model);
  for (const auto& [name, metrics] : evaluation.sources) table += line(name, metrics);
  return table;
}

// Those of the model's own sources.
std::vector<std::pair<std::string, double>> half_lives_in(const Summary& summary) {
  const HalfLives& lives = summary.recipe.half_lives;
  std::vector<std::pair<std::string, double>> named;
  for (const auto& [name, length] :
       {std::pair("trending", lives.trending), {"repeat", lives.repeat}, {"neighbours", lives.neighbours}}) {
    if (length && std::ranges::count(summary.sources, name) > 0) named.emplace_back(name, *length);
  }
  return named;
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
  if (!progress.gradient_norms.empty()) json["gradient_norms"] = progress.gradient_norms;
  return readable(json);
}

std::string to_json(const Summary& summary) {
  Json json{{"users", summary.users},
            {"items", summary.items},
            {"skipped_rows", summary.left_out.bad},
            {"rows_without_user", summary.left_out.without_user},
            {"rows_not_taken", summary.left_out.not_taken},
            {"keep_seen", summary.recipe.keeps_seen},
            {"sources", summary.sources},
            {"half_lives", Json::object()},
            {"steps", summary.run.steps()},
            {"examples", summary.run.state.examples},
            {"epochs", summary.epochs},
            {"train_seconds", summary.run.state.seconds},
            {"epoch_seconds", summary.epoch_seconds},
            {"train_loss", summary.train_loss}};
  for (const auto& [name, length] : half_lives_in(summary)) json["half_lives"][name] = length;
  if (!summary.gains.empty()) json["gains"] = summary.gains;
  if (summary.cut)
    json["held_out_after"] = summary.has_dates ? Json(time_in_words(*summary.cut)) : Json(*summary.cut);
  if (summary.eval || summary.validation)
    json["eval"] = json_of(summary.eval ? *summary.eval : summary.validation.value());
  if (summary.validation) json["validation"] = json_of(*summary.validation);
  json["best_step"] = summary.run.best_step;
  json["checkpoint"] = summary.run.checkpoint.empty() ? Json() : Json(summary.run.checkpoint);
  json["model_digest"] = summary.run.model_digest;
  if (!summary.run.state.changes.empty()) json["changes"] = summary.run.state.changes;
  json["warnings"] = summary.run.state.warnings;
  add_to_summary(json, summary.run.provenance, summary.run.profile);
  return readable(json);
}

std::vector<std::pair<std::string, double>> scalars_of(const Progress& progress) {
  std::vector<std::pair<std::string, double>> scalars{{"system/memory_bytes", progress.memory_bytes}};
  if (progress.train_loss) scalars.emplace_back("train/loss", *progress.train_loss);
  if (!progress.validation) return scalars;
  const Json figures = json_of(*progress.validation);
  for (const std::string name : {"recall", "ndcg", "mrr", "coverage"}) {
    scalars.emplace_back("eval/" + name, figures.at(name));
    for (const auto& [source, metrics] : progress.validation->sources)
      scalars.emplace_back(fmt::format("{}/{}", source, name), figures.at(source).at(name));
  }
  return scalars;
}

std::string to_text(const Progress& progress) {
  std::string line =
      fmt::format("step {}  epoch {:.2f}  {} examples  {}  loss {:.4f}  {}", progress.step, progress.epoch,
                  short_count(static_cast<double>(progress.examples)), short_time(progress.seconds),
                  progress.train_loss.value_or(0), short_bytes(static_cast<double>(progress.memory_bytes)));
  if (const std::optional<Evaluation>& scores = progress.validation) {
    const auto& [name, best] = scores->best_counted();
    line +=
        fmt::format("  Recall@{} {:.4f} ({} {:.4f})", scores->top, scores->model.recall, name, best.recall);
  }
  return line;
}

std::string to_text(const Summary& summary) {
  std::string text = fmt::format("trained {} steps on {} examples in {:.1f} s", summary.run.steps(),
                                 summary.run.state.examples, summary.run.state.seconds);
  if (summary.left_out.bad > 0) text += fmt::format(", skipped {} bad rows", summary.left_out.bad);
  text += fmt::format("\nmodel of {:.4g} epochs: {} items, digest {}", summary.epochs, summary.items,
                      summary.run.model_digest);
  text += "\nlists from " + joined(summary.sources, ", ");
  for (const auto& [name, length] : half_lives_in(summary))
    text += fmt::format("; {} has a half-life of {}", name,
                        summary.has_dates ? short_time(length) : fmt::format("{:.3g}", length));
  if (summary.validation) text += table_of("held-out rows", *summary.validation, summary.gains);
  if (summary.eval) text += table_of("eval", *summary.eval, {});
  if (summary.run.profile) text += detail::to_text(*summary.run.profile);
  return text;
}

}  // namespace shardgrad::retrieval
