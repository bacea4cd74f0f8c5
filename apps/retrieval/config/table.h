#pragma once

#include "shardgrad/apps/retrieval/config/config.h"
#include "shardgrad/apps/runs/setting_history.h"

namespace shardgrad::retrieval {

using namespace shardgrad::detail;

cli::SettingTable settings_of(TrainConfig& config);
cli::SettingTable settings_of(RecommendConfig& config);

class RunSettings : public SettingsOf<TrainConfig> {
 public:
  explicit RunSettings(TrainConfig given)
      : SettingsOf(std::move(given), [](TrainConfig& own) { return settings_of(own); }) {}
};

}  // namespace shardgrad::retrieval
