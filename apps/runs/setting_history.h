#pragma once

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::detail {

enum class Inheritance : std::uint8_t {
  resume,
  restart,  ///< of a run that was resumed, but has no checkpoint
  continuation,
  warm_start,
  prediction,
};

/// Where each of a run's settings came from: the caller, an earlier run, or the data.
class SettingHistory {
 public:
  SettingHistory(const SettingHistory&) = delete;
  SettingHistory& operator=(const SettingHistory&) = delete;

  /// Fills in what was not given from an earlier run's settings. Throws for a given one that must not differ.
  /// Returns, in words, the changes to a resumed run that were accepted.
  std::vector<std::string> inherit(const Metadata& saved, Inheritance kind);
  /// The settings that a restart would take from `saved`, as a message names them, but for those of columns.
  std::vector<std::string> left_out_of(const Metadata& saved) const;
  /// Calls `fill`, and remembers that the settings that it sets were derived.
  void derive(const std::function<void()>& fill);

  void save_to(Metadata& metadata) const;
  /// Only what was given, for a run that has inherited and derived nothing yet.
  void save_given_to(Metadata& metadata) const;
  std::string to_toml() const;
  std::string given_to_toml() const;
  /// A run's config.toml, as `save_to` would have saved it.
  Metadata from_toml(const std::string& path) const;

  bool accepts_changes() const { return accepts_changes_; }

 protected:
  SettingHistory() = default;
  ~SettingHistory() = default;
  /// Takes what the table's variables hold now as given. Throws for a value out of range.
  void bind(cli::SettingTable table, bool accepts_changes);

 private:
  bool inherits(const cli::Setting& setting, Inheritance kind) const;

  cli::SettingTable table_;
  std::set<std::string> given_, derived_;
  bool accepts_changes_ = false;
};

/// That history, with the configuration that it fills in.
template <class Config>
class SettingsOf : public SettingHistory {
 public:
  SettingsOf(Config given, const std::function<cli::SettingTable(Config&)>& make_table)
      : config(std::move(given)) {
    bind(make_table(config), config.run.accept_changes);
  }

  Config config;
};

/// Sets what a TOML file says, but for the settings that are `given` otherwise.
void set_from_file(const cli::SettingTable& table, const std::string& path, const cli::SettingValues& given);

}  // namespace shardgrad::detail
