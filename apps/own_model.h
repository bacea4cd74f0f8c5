#pragma once

// What a model of one's own has with either trainer: flags, defaults, and a way to be a plug-in.

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "shardgrad/core/dtype.h"

namespace shardgrad::cli {
class SettingTable;
}

namespace shardgrad {

/// Where a model adds flags of its own. They work on the command line and in --config, are saved with the
/// model, and may not change on --resume. The value at the time of `add` is the default.
class Flags {
 public:
  using Value = std::variant<bool*, int*, Index*, double*, std::string*, std::vector<Index>*,
                             std::vector<std::string>*>;

  explicit Flags(cli::SettingTable& table) : table_(&table) {}

  /// `name` is given without dashes. Lists are separated by commas.
  template <class T>
  void add(const std::string& name, T& value, const std::string& help) {
    add_value(name, &value, help);
  }
  /// A text that must be one of `choices`.
  void add(const std::string& name, std::string& value, const std::string& help,
           const std::vector<std::string>& choices);

 private:
  void add_value(const std::string& name, Value value, const std::string& help);

  cli::SettingTable* table_;
};

namespace detail {

template <class Model>
std::string defaults_of() {
  if constexpr (requires { std::string(Model::defaults()); }) return std::string(Model::defaults());
  return "";
}

/// A plug-in calls it as it is loaded. Its signature must never change, since `headers` tells whether all
/// else fits.
bool offer_model(const char* headers, const char* name, bool is_recommender, void (*make_type)());

/// Using it in a plug-in's `main`, which never runs, offers that model.
template <auto kMakeType, bool kIsRecommender>
inline const bool kIsOffered =
#ifdef SHARDGRAD_PLUGIN
    offer_model(SHARDGRAD_HEADERS, SHARDGRAD_PLUGIN, kIsRecommender, reinterpret_cast<void (*)()>(kMakeType));
#else
    false;
#endif

}  // namespace detail
}  // namespace shardgrad
