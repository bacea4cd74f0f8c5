#pragma once

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/ctr/config/built_in_models.h"
#include "shardgrad/apps/runs/own_code.h"

namespace shardgrad::ctr::detail {

/// The networks that a run can build: the built-in ones, or the one of a user's program or plug-in.
class ModelRegistry {
 public:
  ModelRegistry() = default;
  ModelRegistry(std::string program, ModelType type, std::string plugin_hash = {});
  explicit ModelRegistry(const shardgrad::detail::OwnCode& code)
      : ModelRegistry(code.name, code.type<ModelType>(), code.plugin_hash) {}
  /// For a model of the running program.
  explicit ModelRegistry(ModelType type);

  /// The plug-in's, unless there is none or the model is a built-in one.
  static ModelRegistry of_settings(const std::optional<std::string>& plugin,
                                   const std::optional<std::string>& model);
  /// With options of its own, which a copy would share.
  ModelRegistry another() const {
    return own_ ? ModelRegistry(program(), own_->another(), own_settings_.owner.plugin_hash) : *this;
  }

  bool is_built_in() const { return !own_; }
  /// Empty for the built-in models.
  const std::string& program() const { return own_settings_.owner.name; }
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
  std::optional<ModelType> own_;
  cli::SettingTable own_settings_;
};

}  // namespace shardgrad::ctr::detail
