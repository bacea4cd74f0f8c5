#pragma once

#include "shardgrad/apps/runs/migrate.h"

namespace shardgrad::detail {

/// The ways in which settings pass from a saved run to a later call.
enum class Inheritance : std::uint8_t {
  resume,
  restart,  ///< of a run that was resumed, but has no checkpoint
  continuation,
  warm_start,
  prediction,
};

/// What then becomes of a saved value. With all but the first, it stands in for one that is not given.
enum class Carry : std::uint8_t {
  dropped,
  may_change,
  needs_accepting,  ///< another may be given only with `accept_changes`
  fixed,
};

Carry carry_of(cli::Lifetime lifetime, Inheritance kind);

/// Where each of a run's settings came from: the caller, an earlier run, or the data.
class SettingHistory {
 public:
  SettingHistory(const SettingHistory&) = delete;
  SettingHistory& operator=(const SettingHistory&) = delete;

  /// Fills in what was not given from an earlier run's settings. Throws for a given one that must not differ,
  /// and for a saved one that this program lacks. Returns, in words, the changes that were accepted.
  std::vector<std::string> inherit(const Record& saved, Inheritance kind);
  /// The settings that a restart would take from `saved`, as a message names them, but for those of columns.
  std::vector<std::string> left_out_of(const Record& saved) const;
  /// Gives a model's own defaults to what was neither given nor inherited.
  void set_defaults() const { cli::set_defaults(table_); }
  const cli::SettingTable::Owner& owner() const { return table_.owner; }
  /// Calls `fill`, and remembers that the settings that it sets were derived.
  void derive(const std::function<void()>& fill);

  /// A record of all settings, defaults too.
  Record record(ModelKind kind) const;
  /// Of only those that were given, for a run that has inherited and derived nothing yet.
  Record record_of_given(ModelKind kind) const;
  /// Of those in a run's config.toml.
  Record record_of_file(const std::string& path) const;
  std::string to_toml() const;
  std::string given_to_toml() const;

  OwnFlags own_flags() const;
  bool accepts_changes() const { return accepts_changes_; }

 protected:
  SettingHistory() = default;
  ~SettingHistory() = default;
  /// Takes what the table's variables hold now as given. Throws for a value out of range.
  void bind(cli::SettingTable table, bool accepts_changes);

 private:
  bool inherits(const cli::Setting& row, Inheritance kind) const;
  void require_known(const Record& saved) const;
  Record record_of(const cli::SettingValues& values, ModelKind kind) const;
  cli::SettingTable given_rows() const;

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
