#pragma once

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/ctr/config/built_in_models.h"

namespace shardgrad::ctr::detail {

/// The networks that a run can build: the built-in ones, or the one of a user's program.
class ModelRegistry {
 public:
  ModelRegistry() = default;
  ModelRegistry(std::string program, ModelType type);
  /// For a model of the running program.
  explicit ModelRegistry(ModelType type);

  bool is_built_in() const { return !own_; }
  /// Empty for the built-in models.
  const std::string& program() const { return program_; }
  /// Null for the built-in models.
  const cli::SettingTable* own_settings() const { return own_ ? &own_settings_ : nullptr; }

  std::vector<Target> targets() const { return own_ ? own_->targets() : std::vector<Target>(); }
  /// Null for a user's model.
  const BuiltInModel* built_in(const TrainConfig::Model& model) const;
  ModelTraits traits(const TrainConfig::Model& model) const {
    return own_ ? ModelTraits{.takes_extra_labels = true} : built_in(model)->traits;
  }
  AnyModel make(const TrainConfig::Model& model, const Scope& vars, const Schema& schema) const;

 private:
  std::string program_;
  std::optional<ModelType> own_;
  cli::SettingTable own_settings_;
};

}  // namespace shardgrad::ctr::detail
