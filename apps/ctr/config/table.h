#pragma once

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/score.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The one table of a run's settings, bound to `config`. `own` are those of a user's model, which take the
/// place of the settings that choose a built-in one; null for a built-in model.
cli::SettingTable settings_of(TrainConfig& config, const cli::SettingTable* own);

cli::SettingTable settings_of(ScoreConfig& config);

/// If `values` are all of a run's settings, as in its config.toml, adds what it did for those that came
/// later.
void add_former_defaults(const cli::SettingTable& table, cli::SettingValues& values);
/// Sets what a TOML file says, but for the settings that are `given` otherwise.
void set_from_file(const cli::SettingTable& table, const std::string& path, const cli::SettingValues& given);

std::string_view to_string(RuleName rule);

// Rows that other commands share.
void add_table_memory(cli::SettingTable& table, std::optional<Index>& bytes);
void add_threads(cli::SettingTable& table, std::optional<Index>& threads);

}  // namespace shardgrad::ctr::detail
