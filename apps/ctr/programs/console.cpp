#include "shardgrad/apps/ctr/programs/programs.h"

#include <map>

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/runs/reports.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::ctr::detail {
namespace {

std::string count_in_words(Index count) { return short_count(static_cast<double>(count)); }

std::string optimizers_in_words(const TrainConfig::Training& training) {
  std::string text = fmt::format("{} at rate {}", to_string(*training.optimizer), *training.lr);
  if (!training.dense_optimizer && !training.dense_lr) return text;
  return fmt::format("tables by {}, other weights by {} at rate {}", text,
                     to_string(training.dense_optimizer.value_or(*training.optimizer)),
                     training.dense_lr.value_or(*training.lr));
}

std::string search_in_words(const SearchReport& report) {
  std::string text = "\nranking:  weight  folds  their loss  first fold's  folder      settings";
  for (const SearchReport::Entry& entry : report.ranking)
    text += fmt::format("\n{:16.2f}{:7}{:12.5f}{:14.5f}  {:<12}{}", entry.weight, entry.folds, entry.loss,
                        entry.first_fold_loss, entry.folder, entry.settings);
  return text +
         "\ncrosses chosen: " + (report.crosses.empty() ? "none" : printable(joined(report.crosses, ",")));
}

std::string progress_line(const Progress& now, const TrainConfig& config) {
  std::string line =
      fmt::format("step {}  epoch {:.2f}  {} examples  {}/s  loss {:.4f}  {} keys", now.step, now.epoch,
                  count_in_words(now.examples), short_count(now.examples_per_second),
                  now.train_loss.value_or(0), count_in_words(now.growth.keys));
  if (*config.growth.min_count > 1 || *config.growth.max_keys > 0 || *config.growth.ttl_steps > 0)
    line += fmt::format(" ({} admitted, {} evicted)", count_in_words(now.growth.admitted),
                        count_in_words(now.growth.evicted));
  if (now.growth.memory_hit_rate)
    line += fmt::format("  {:.1f}% memory hits", 100 * *now.growth.memory_hit_rate);
  return fmt::format("{}  {}  {}{} left", line, short_bytes(static_cast<double>(now.memory_bytes)),
                     config.stops_early() && now.seconds_left > 0 ? "at least " : "",
                     short_time(now.seconds_left));
}

}  // namespace

void Console::started(const RunStart& start) {
  config_ = start.config;
  note(fmt::format("{} rows in {} file(s):\n{}{} rank(s) of {} thread(s); batches of {} in {} block(s); {}",
                   start.rows, start.files, start.columns, world().size(), thread_count(),
                   *config_.training.batch_size, start.blocks, optimizers_in_words(config_.training)));
  if (start.resumed_at) note(fmt::format("resuming from step {}", *start.resumed_at));
}

void Console::progress(const Progress& now) {
  if (!shows_progress(!now.evaluation.empty())) return;
  note(progress_line(now, config_));
  if (!now.evaluation.empty()) note("  validation: " + to_text(now.evaluation));
}

std::string to_text(const Evaluation& evaluation) {
  const std::map<std::string, std::string> titles = {{"auc", "AUC"},
                                                     {"logloss", "log loss"},
                                                     {"rmse", "RMSE"},
                                                     {"calibration", "calibration"},
                                                     {"group_auc", "group AUC"},
                                                     {"ndcg", "NDCG"}};
  std::string text;
  for (const OutputScores& output : evaluation) {
    if (!text.empty()) text += "\n";
    if (evaluation.size() > 1) text += output.name + ": ";
    for (const auto& [name, value] : figures_of(output))
      text += fmt::format("{} {:.6f}  ", titles.contains(name) ? titles.at(name) : name, value);
    text += fmt::format("({} examples)", output.scores.examples);
  }
  return text;
}

std::string to_text(const Summary& summary) {
  std::string text =
      fmt::format("trained {} steps on {} examples in {:.1f} s ({} a second)", summary.steps,
                  summary.examples, summary.train_seconds, short_count(examples_per_second(summary)));
  if (summary.train_loss) text += fmt::format(", loss {:.5f}", *summary.train_loss);
  if (summary.skipped_rows > 0) text += fmt::format(", skipped {} bad rows", summary.skipped_rows);
  text += summary.search ? search_in_words(*summary.search) + "\nthe blend"
                         : fmt::format("\nmodel of step {}{}", summary.best_step,
                                       summary.refit_steps > 0 ? ", refitted with the held-out rows" : "");
  text += fmt::format(": {} keys, digest {}", summary.growth.keys, summary.model_digest);
  if (!summary.evaluation.empty()) text += "\n" + to_text(summary.evaluation);
  if (!summary.evaluation_before.empty())
    text += "\nthe model that it started from: " + to_text(summary.evaluation_before);
  if (summary.profile) text += shardgrad::detail::to_text(*summary.profile);
  return text;
}

}  // namespace shardgrad::ctr::detail
