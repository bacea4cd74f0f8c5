#pragma once

#include "shardgrad/apps/retrieval/config/config.h"
#include "shardgrad/apps/retrieval/towers.h"
#include "shardgrad/apps/runs/own_code.h"
#include "shardgrad/apps/runs/setting_history.h"

namespace shardgrad::retrieval {

using namespace shardgrad::detail;

struct OwnTowers {
  OwnCode code;
  detail::TowersType type = code.type<detail::TowersType>();
  cli::SettingTable settings = own_settings_of({code.name, code.plugin_hash, type.defaults}, type.add_flags);
};

/// A collective that gives a configuration the towers of its program, or else of a plug-in, unless `model`
/// names other ones.
TrainConfig config_for(std::optional<OwnCode> own, const std::optional<std::string>& plugin,
                       const std::optional<std::string>& model, const Communicator& world);

cli::SettingTable settings_of(TrainConfig& config);
cli::SettingTable settings_of(RecommendConfig& config);

class RunSettings : public SettingsOf<TrainConfig> {
 public:
  explicit RunSettings(TrainConfig given)
      : SettingsOf(std::move(given), [](TrainConfig& own) { return settings_of(own); }) {}
};

/// Throws for settings that make no sense together. Call it once they have been inherited.
void check_combinations(const TrainConfig& config);

/// What these two settings say, if anything.
std::optional<bool> keeps_seen(const Defaulted<bool>& keep, const Defaulted<bool>& drop);
/// Of a configuration that gives one, on a clock of seconds or of plain numbers.
std::optional<double> given_half_life(const TrainConfig& config, bool has_dates);

/// Settles what was left open and is needed to read a log of so many rows.
void derive_defaults(TrainConfig& config, Index rows);
/// Settles the rest.
void derive_intervals(TrainConfig& config, Index epoch_steps);

/// Of a configuration that has been settled.
Index blocks_in_batch(const TrainConfig& config);

}  // namespace shardgrad::retrieval
