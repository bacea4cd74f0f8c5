#pragma once

// The code of users' models: a program's own, and that of plug-ins.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/own_model.h"

namespace shardgrad::detail {

enum class Trainer : std::uint8_t { ctr, retrieval };

struct OwnCode {
  std::string name;
  void (*make_type)();      ///< cast from the function that gives its trainer's type of model
  std::string plugin_hash;  ///< empty for a program's own

  template <class Type>
  Type type() const {
    return reinterpret_cast<Type (*)()>(make_type)();
  }
};

/// Loads each file once, and again when it has been replaced. Its code stays until the process ends.
OwnCode load_plugin(const std::string& path, Trainer trainer);
Trainer trainer_of_plugin(const std::string& path);

/// Throws, and says what to give, unless these are the settings of the code that the saved model at `path`
/// names. Null stands for the built-in models. A program may have been renamed, and so passes for any.
void require_code(const std::string& name, const cli::SettingTable* own, const std::string& path);
/// That of this name, or else the first, which `require_code` will refuse.
OwnCode plugin_for(const std::string& name, const std::vector<std::string>& paths, Trainer trainer);

/// The flags of a model, with its name and defaults.
cli::SettingTable own_settings_of(cli::SettingTable::Owner owner,
                                  const std::function<void(Flags&)>& add_flags);

/// Of the machine code of this program or library, and of the owner's plug-in.
std::string program_hash(const cli::SettingTable::Owner& owner);

}  // namespace shardgrad::detail
