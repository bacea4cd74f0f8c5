#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

#include <cerrno>

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

ModelRegistry::ModelRegistry(std::string program, ModelType type, std::string plugin_hash)
    : own_(type),
      own_settings_(own_settings_of({std::move(program), std::move(plugin_hash), std::move(type.defaults)},
                                    type.add_flags)) {}

ModelRegistry ModelRegistry::of_settings(const std::optional<std::string>& plugin,
                                         const std::optional<std::string>& model) {
  if (!plugin) return {};
  const OwnCode code = load_plugin(*plugin, Trainer::ctr);
  const auto is_built_in = [](const std::string& name) {
    return std::ranges::count(built_in_models(), name, &BuiltInModel::name) > 0;
  };
  if (is_built_in(code.name))
    refuse("`plugin`: {} is the name of a built-in model; build it under another", quote(code.name));
  return model && is_built_in(*model) ? ModelRegistry() : ModelRegistry(code);
}

ModelRegistry::ModelRegistry(ModelType type)
    : ModelRegistry(program_invocation_short_name, std::move(type)) {}

const BuiltInModel* ModelRegistry::built_in(const TrainConfig::Model& model) const {
  // The table of settings has checked the name.
  return own_ ? nullptr
              : &*std::ranges::find(built_in_models(), model.architecture->name, &BuiltInModel::name);
}

AnyModel ModelRegistry::make(const TrainConfig::Model& model, const Scope& vars, const Schema& schema) const {
  return own_ ? own_->make(vars, schema, sizes_of(model)) : built_in(model)->make(model, vars, schema);
}

}  // namespace shardgrad::ctr::detail
