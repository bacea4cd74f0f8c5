#pragma once

// The settings that mean the same to every trainer. The templates take any struct with those members.

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/dataset.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::detail {

void add_skip_bad_rows(cli::SettingTable& table, Defaulted<Index>& rows);
void add_threads(cli::SettingTable& table, std::optional<Index>& threads);

template <class Training>
void add_length(cli::SettingTable& table, Training& training) {
  table.add("epochs", &training.epochs, "train exactly this many passes, and keep the last model")
      .range(0)
      .instead_of("steps");
  table
      .add("steps", &training.steps,
           "the same in batches; with neither, train until validation stops improving")
      .range(0)
      .instead_of("epochs");
}

template <class Training>
void add_batching(cli::SettingTable& table, Training& training) {
  table.add("batch-size", &training.batch_size, "over all ranks; by default from the data's size")
      .range(1, 1 << 24);
  table
      .add("block-size", &training.block_size,
           "examples that one thread takes at a time; by default from the batch size")
      .range(1, 1 << 24)
      .follows({"batch-size"});
}

template <class Run>
void add_run_settings(cli::SettingTable& table, Run& run) {
  table.section("Run", cli::Lifetime::call);
  table.add("out", &run.out, "the run folder; without it nothing is saved");
  table.add("resume", &run.resume,
            "go on from the newest valid checkpoint in --out, or start if there is none");
  table.add("accept-changes", &run.accept_changes,
            "with --resume: go on with corrected data or other training settings, and record that");
  table.add("strict", &run.strict, "a warning is an error, and the run gives no model");
  add_threads(table, run.threads);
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

/// Moves the data's paths into `paths`, and makes those absolute. Data in memory leaves an empty list there,
/// so that no path is inherited in its place.
void record_paths(Dataset& data, Defaulted<std::vector<std::string>>& paths);

/// Makes the configuration say, from any folder, what the run starts from. Throws unless that is clear.
template <class Config, class Data>
void settle_start(Config& config, Data& data) {
  record_paths(data.train, config.data.train);
  record_paths(data.eval, config.data.eval);
  auto& run = config.run;
  for (std::optional<std::string>* earlier : {&run.continue_from, &run.warm_start}) {
    // An empty one is how a daily script says "none" on its first day.
    *earlier = earlier->value_or("").empty() ? std::nullopt : std::optional(absolute_path(**earlier));
  }
  if (run.resume && run.out.empty()) refuse("`resume` needs `out`, the folder of the run");
  if (run.accept_changes && !run.resume) refuse("`accept_changes` needs `resume`");
  if (run.continue_from && run.warm_start) refuse("give `continue_from` or `warm_start`, not both");
}

/// A collective. It is advice, and no warning: it depends on the machine, and the result does not.
std::optional<std::string> idle_cores_note(Index blocks, const Communicator& world);

}  // namespace shardgrad::detail
