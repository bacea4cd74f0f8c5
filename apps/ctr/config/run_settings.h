#pragma once

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::ctr::detail {

enum class Inheritance : std::uint8_t {
  resume,
  restart,  ///< of a run that was resumed, but has no checkpoint
  continuation,
  warm_start,
  prediction,
};

/// A configuration, and where each of its values came from: the caller, an earlier run, or the data.
class RunSettings {
 public:
  /// Throws for a value out of range. `own` is as for `settings_of`.
  RunSettings(TrainConfig given, const cli::SettingTable* own);
  RunSettings(const RunSettings&) = delete;
  RunSettings& operator=(const RunSettings&) = delete;

  /// Fills in what was not given from an earlier run's settings. Throws for a given one that must not differ.
  /// Returns, in words, the changes to a resumed run that were accepted.
  std::vector<std::string> inherit(const Metadata& saved, Inheritance kind);
  /// The settings that a restart would take from `saved`, as a message names them, but for those of columns.
  std::vector<std::string> left_out_of(const Metadata& saved) const;
  /// Calls `fill`, and remembers that the settings that it sets were derived.
  void derive(const std::function<void(TrainConfig&)>& fill);

  void save_to(Metadata& metadata) const;
  /// Only what was given, for a run that has inherited and derived nothing yet.
  void save_given_to(Metadata& metadata) const;
  std::string to_toml() const;
  std::string given_to_toml() const;
  /// A run's config.toml, as `save_to` would have saved it.
  Metadata from_toml(const std::string& path) const;

  TrainConfig config;

 private:
  bool inherits(const cli::Setting& setting, Inheritance kind) const;

  cli::SettingTable table_;
  std::set<std::string> given_, derived_;
};

}  // namespace shardgrad::ctr::detail
