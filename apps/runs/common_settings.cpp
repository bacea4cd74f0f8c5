#include "shardgrad/apps/runs/common_settings.h"

#include <algorithm>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/io/files/paths.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::cli {

void parse_value(const Setting& setting, const std::string& text, HoldoutSize& value) {
  if (detail::seconds_in(text)) {
    value.span = text;
  } else if (detail::parse_number(text)) {
    parse_value(setting, text, value.share);
  } else {
    fail<InputError>("{}: {} is not a number such as 0.1, nor a span such as 7d, 12h or 30m",
                     detail::setting(setting.name), detail::quote(text));
  }
}

std::string format_value(const Setting& setting, const HoldoutSize& value) {
  return value.span.empty() ? format_value(setting, value.share) : value.span;
}

void parse_value(const Setting& setting, const std::string& text, Join& value) {
  if (text.size() > 1 && text.find('=') == text.size() - 1) {
    value.key = text.substr(0, text.size() - 1);
    return;
  }
  const auto [key, path] = name_and_value(setting, text);
  value = {key, Dataset::files({detail::absolute_pattern(path)})};
}

std::string format_value(const Setting& /*setting*/, const Join& value) {
  return value.key + "=" +
         (value.rows.paths().size() == 1 ? detail::absolute_pattern(value.rows.paths().front()) : "");
}

}  // namespace shardgrad::cli

namespace shardgrad::detail {

void add_skip_bad_rows(cli::SettingTable& table, Defaulted<Index>& rows) {
  table.add("skip-bad-rows", &rows, "skip and report up to this many bad rows").range(0);
}

void add_join(cli::SettingTable& table, Defaulted<std::vector<Join>>& joins, bool is_for_training) {
  table
      .add("join", &joins,
           is_for_training
               ? "COLUMN=FILE: a table whose columns are added by that key, and which the model keeps"
               : "COLUMN=FILE: newer rows for a table that the model keeps")
      .many();
}

void add_plugin(cli::SettingTable& table, cli::Member path) {
  const bool is_list = path.is_list;
  cli::Setting& row = table.add("plugin", std::move(path),
                                "a file from shardgrad_add_model, with the code of a model of your own");
  if (is_list) row.many();
}

void add_own_name(cli::SettingTable& table, cli::Member model) {
  table.add("model", std::move(model), "the plug-in's, or else a built-in one").one_of({table.owner.name});
}

void add_threads(cli::SettingTable& table, std::optional<Index>& threads) {
  table.add("threads", &threads, "for each rank; by default its share of the cores").range(1, 1024);
}

void add_length(cli::SettingTable& table, std::optional<Index>& epochs, std::optional<Index>& steps) {
  table.add("epochs", &epochs, "train exactly this many passes, and keep the last model")
      .range(0)
      .instead_of("steps");
  table.add("steps", &steps, "the same in batches; with neither, train until validation stops improving")
      .range(0)
      .instead_of("epochs");
}

void add_batching(cli::SettingTable& table, std::optional<Index>& batch_size,
                  std::optional<Index>& block_size) {
  table.add("batch-size", &batch_size, "over all ranks; by default from the data's size").range(1, 1 << 24);
  table
      .add("block-size", &block_size,
           "examples that one thread takes at a time; by default from the batch size")
      .range(1, 1 << 24)
      .follows({"batch-size"});
}

void add_run_settings(cli::SettingTable& table, RunOptions& run) {
  table.section("Run", cli::Lifetime::call);
  table.add("out", &run.out, "the run folder; a program makes a new one under runs/ by default");
  table.add("resume", &run.resume,
            "go on from the newest valid checkpoint in --out, or start if there is none");
  table.add("accept-changes", &run.accept_changes,
            "with --resume: go on with corrected data or other training settings, and record that");
  table.add("strict", &run.strict, "a warning is an error, and the run gives no model");
  add_threads(table, run.threads);
  table
      .add("pause-after", &run.pause_after,
           "save and stop with status 75 once there have been this many validations")
      .range(1);
  table.add("profile", &run.profile,
            "report the time of each phase, op and layer, and bytes and messages a step");
  table.section("Run", cli::Lifetime::start);
  table.add("continue-from", &run.continue_from,
            "take over all of another run's state and settings, for new data");
  table.add("warm-start", &run.warm_start, "start from another run's weights");
  table.section("Run", cli::Lifetime::process);
  table.add("checkpoint-every", &run.checkpoint_every, "in steps; by default about every ten minutes")
      .range(1);
  table.add("keep", &run.keep, "checkpoints to keep, beside the best").range(1);
  table
      .add("log-every", &run.log_every,
           "steps between lines of metrics.jsonl; by default from the data's size")
      .range(1)
      .follows({"train"});
}

void record_paths(Dataset& data, Defaulted<std::vector<std::string>>& paths) {
  if (data) paths = data.paths();
  if (data && !data.is_open()) data = {};
  std::vector<std::string> all = *paths;
  std::ranges::transform(all, all.begin(), absolute_pattern);
  if (!all.empty()) paths = all;
}

void settle_start(RunOptions& run) {
  for (std::optional<std::string>* earlier : {&run.continue_from, &run.warm_start}) {
    // An empty one is how a daily script says "none" on its first day.
    *earlier = earlier->value_or("").empty() ? std::nullopt : std::optional(absolute_path(**earlier));
  }
  if (run.resume && run.out.empty()) refuse("`resume` needs `out`, the folder of the run");
  if (run.accept_changes && !run.resume) refuse("`accept_changes` needs `resume`");
  if (run.continue_from && run.warm_start) refuse("give `continue_from` or `warm_start`, not both");
}

Index steps_within(std::optional<Index> epochs, std::optional<Index> steps, Index epoch_steps) {
  const Index most_epochs = INT64_MAX / std::max<Index>(1, epoch_steps);
  return std::min(std::min(epochs.value_or(most_epochs), most_epochs) * epoch_steps,
                  steps.value_or(INT64_MAX));
}

std::optional<std::string> idle_cores_note(Index blocks, const Communicator& world) {
  const Index cores = world.sum(thread_count());
  if (blocks >= cores) return std::nullopt;
  return advice(
      "a batch has {} block(s), so the rest of the {} cores can only help with large products; raise "
      "`batch_size` or lower "
      "`block_size`",
      blocks, cores);
}

}  // namespace shardgrad::detail
