#pragma once

#include "shardgrad/apps/cli/setting_table.h"

namespace shardgrad::cli {

/// What a TOML file says, not yet set. A key may have underscores for dashes. One that the table lacks is an
/// error, unless it is to be `passed_over`.
SettingValues read_toml(const SettingTable& table, const std::string& path, const Texts& passed_over);

/// The table's `saved_values`, as such a file.
std::string to_toml(const SettingTable& table);

}  // namespace shardgrad::cli
