#pragma once

#include "shardgrad/io/checkpoint/manifest.h"

namespace shardgrad::detail {

/// As `VariableEntry::usage` names it.
std::string usage_name(Usage usage);

/// Whether `name` matches one of some shell patterns; every name does if there are none.
bool is_selected(const std::vector<std::string>& patterns, const std::string& name);

/// An open checkpoint. All functions are collectives, and throw `DamagedCheckpoint` on every rank alike.
class SavedParts {
 public:
  SavedParts(const std::filesystem::path& folder, Communicator communicator);

  const Manifest& manifest() const { return manifest_; }
  const std::filesystem::path& folder() const { return folder_; }

  /// Replaces the contents of a table of the same kind, shape and type.
  void fill(Table& table, const VariableEntry& saved, bool training_state) const;
  void verify() const;

 private:
  std::filesystem::path folder_;
  Communicator communicator_;
  Manifest manifest_;
};

}  // namespace shardgrad::detail
