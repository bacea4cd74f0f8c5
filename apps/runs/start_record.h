#pragma once

#include "shardgrad/apps/runs/setting_history.h"

namespace shardgrad::detail {

/// How a run was started, kept in its folder until there is a checkpoint to say so. It has a checkpoint's
/// metadata, as far as that is known. Every function is a collective, and does nothing without a folder.
class StartRecord {
 public:
  StartRecord(std::filesystem::path run, Communicator world)
      : run_(std::move(run)), world_(std::move(world)) {}

  /// Nothing if no run was started here.
  std::optional<Metadata> read(const SettingHistory& settings) const;
  void write(const Metadata& metadata) const;
  /// Marks a start that failed, with the settings that it was given. Local, since the error may be.
  void withdraw(Metadata given) const;
  static bool is_withdrawn(const Metadata& record);
  /// Local.
  bool exists() const { return std::filesystem::exists(path()); }
  void remove() const;

 private:
  std::filesystem::path path() const { return run_ / ".start.json"; }

  std::filesystem::path run_;
  Communicator world_;
};

}  // namespace shardgrad::detail
