#include "shardgrad/apps/ctr/network/registry.h"

#include <cerrno>

namespace shardgrad::ctr {

void Flags::add_value(const std::string& name, Value value, const std::string& help) {
  std::visit([&](auto* variable) { table_->add(name, variable, help); }, value);
}

void Flags::add(const std::string& name, std::string& value, const std::string& help,
                const std::vector<std::string>& choices) {
  table_->add(name, &value, help).one_of(choices);
}

namespace detail {

ModelRegistry::ModelRegistry(std::string program, ModelType type)
    : program_(std::move(program)), own_(std::move(type)) {
  own_settings_.section("Model", cli::Lifetime::network);
  Flags flags(own_settings_);
  own_->add_flags(flags);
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

}  // namespace detail
}  // namespace shardgrad::ctr
