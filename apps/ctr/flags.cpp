#include "shardgrad/apps/ctr/flags.h"

#include "shardgrad/apps/cli/setting_table.h"

namespace shardgrad::ctr {

void Flags::add_value(const std::string& name, Value value, const std::string& help) {
  std::visit([&](auto* variable) { table_->add(name, variable, help); }, value);
}

void Flags::add(const std::string& name, std::string& value, const std::string& help,
                const std::vector<std::string>& choices) {
  table_->add(name, &value, help).one_of(choices);
}

}  // namespace shardgrad::ctr
