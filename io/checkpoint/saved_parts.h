#pragma once

#include "shardgrad/io/checkpoint/part_file.h"

namespace shardgrad::detail {

/// As `VariableEntry::usage` names it.
std::string usage_name(Usage usage);

bool is_checkpoint_file(const std::string& name);

/// Throws if saving to `folder` would delete anything but a checkpoint.
void require_replaceable(const std::filesystem::path& folder);

/// Whether `name` matches one of some shell patterns; every name does if there are none.
bool is_selected(const std::vector<std::string>& patterns, const std::string& name);

/// An open checkpoint. All functions are collectives, and throw `DamagedCheckpoint` on every rank alike.
///
/// Its files stay open, so it can be read to the end while a trainer replaces or deletes the folder.
class SavedParts {
 public:
  SavedParts(const std::filesystem::path& folder, Communicator communicator);

  const Manifest& manifest() const { return manifest_; }
  const std::filesystem::path& folder() const { return folder_; }

  /// Replaces the contents of a table of the same kind, shape and type.
  void fill(Table& table, const VariableEntry& saved, bool training_state) const;
  bool can_be_mapped() const;
  /// Gives such a table its rows where they lie.
  void map(Table& table, const VariableEntry& saved) const;
  void verify() const;

 private:
  void open(const std::filesystem::path& folder);
  PartReader reader_of(std::size_t part) const;

  std::filesystem::path folder_;
  Communicator communicator_;
  Manifest manifest_;
  std::vector<File> files_;  // of the first parts, as many as may be kept open
};

}  // namespace shardgrad::detail
