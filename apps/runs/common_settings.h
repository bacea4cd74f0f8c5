#pragma once

// The settings that mean the same to every trainer.

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/run_options.h"
#include "shardgrad/io/dataset.h"

namespace shardgrad::cli {

void parse_value(const Setting& setting, const std::string& text, HoldoutSize& value);
std::string format_value(const Setting& setting, const HoldoutSize& value);

}  // namespace shardgrad::cli

namespace shardgrad::detail {

void add_skip_bad_rows(cli::SettingTable& table, Defaulted<Index>& rows);
void add_join(cli::SettingTable& table, Defaulted<std::vector<Join>>& joins, bool is_for_training);
void add_plugin(cli::SettingTable& table, cli::Member path);
/// For a plug-in's table, in which `model` can only repeat its name.
void add_own_name(cli::SettingTable& table, cli::Member model);
void add_threads(cli::SettingTable& table, std::optional<Index>& threads);

void add_length(cli::SettingTable& table, std::optional<Index>& epochs, std::optional<Index>& steps);
void add_batching(cli::SettingTable& table, std::optional<Index>& batch_size,
                  std::optional<Index>& block_size);
void add_run_settings(cli::SettingTable& table, RunOptions& run);

/// Moves the data's paths into `paths`, and makes those absolute. Data in memory leaves an empty list there,
/// so that no path is inherited in its place.
void record_paths(Dataset& data, Defaulted<std::vector<std::string>>& paths);

/// Makes the paths of earlier runs absolute. Throws unless it is clear what the run starts from.
void settle_start(RunOptions& run);

/// The steps of a run that was given either limit or both; without one, as many as an `Index` counts.
Index steps_within(std::optional<Index> epochs, std::optional<Index> steps, Index epoch_steps);

/// For a run of a fixed length that is to pause, and so must validate on its way.
inline Index steps_between_pauses(Index steps) { return std::max<Index>(1, steps / 32); }
/// A collective. It is advice, and no warning: it depends on the machine, and the result does not.
std::optional<std::string> idle_cores_note(Index blocks, const Communicator& world);

}  // namespace shardgrad::detail
