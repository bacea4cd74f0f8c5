#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/score.h"
#include "shardgrad/apps/runs/setting_history.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The one table of a run's settings, bound to `config`. `own` are those of a user's model, which take the
/// place of the settings that choose a built-in one; null for a built-in model.
cli::SettingTable settings_of(TrainConfig& config, const cli::SettingTable* own);

cli::SettingTable settings_of(ScoreConfig& config);

class RunSettings : public SettingsOf<TrainConfig> {
 public:
  RunSettings(TrainConfig given, const cli::SettingTable* own)
      : SettingsOf(std::move(given), [own](TrainConfig& bound) { return settings_of(bound, own); }) {}
};

std::string_view to_string(RuleName rule);

void add_table_memory(cli::SettingTable& table, std::optional<Index>& bytes);

}  // namespace shardgrad::ctr::detail
