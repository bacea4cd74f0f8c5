#pragma once

#include <optional>
#include <set>

#include "shardgrad/io/checkpoint.h"

namespace shardgrad {

namespace detail {
class FolderLock;
}

/// The checkpoints of one run, as `folder/step-N`. While it lives, no other run can take the folder; a run
/// that has died holds nothing. Every function is a collective.
class CheckpointSeries {
 public:
  CheckpointSeries(const std::filesystem::path& folder, const Communicator& communicator, Index keep = 2);

  void set_keep(Index keep);

  /// Oldest first.
  std::vector<Index> steps() const;
  std::filesystem::path path_of(Index step) const;

  /// Saves the store's present step, and only then deletes all but the newest `keep` and the `spared` one.
  void save(const VariableStore& store, const SaveOptions& options = {},
            std::optional<Index> spared = {}) const;
  /// The same under another number, for a run that counts its steps apart from the store.
  void save_as(Index number, const VariableStore& store, const SaveOptions& options = {},
               std::optional<Index> spared = {}) const;

  /// Calls `use` on the newest checkpoint and, with a warning, on older ones for as long as they prove
  /// damaged. Returns false if there is none. If there are only damaged ones, it throws and keeps them.
  bool use_newest(const std::function<void(const Checkpoint&)>& use) const;
  bool restore_newest(const VariableStore& store) const {
    return use_newest([&](const Checkpoint& checkpoint) { checkpoint.restore(store); });
  }

 private:
  std::filesystem::path folder_;
  Communicator communicator_;
  Index keep_ = 1;
  mutable std::set<Index> damaged_;  // the steps that `use_newest` passed over
  std::shared_ptr<detail::FolderLock> lock_;
};

}  // namespace shardgrad
