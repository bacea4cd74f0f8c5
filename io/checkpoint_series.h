#pragma once

#include <optional>

#include "shardgrad/io/checkpoint.h"

namespace shardgrad {

/// The checkpoints of one run, as `folder/step-N`. While it lives, no other run can take the folder; a run
/// that has died holds nothing. Every function is a collective.
///
/// A new checkpoint may take over the files of one that it pushes out, and add the rows that have changed
/// since. So those that are kept share no file, and damage to one leaves the others valid.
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
  /// The same, but it returns once the store is copied. The checkpoint appears only in the course of `poll`
  /// or `wait`, which throw if it fails. The other functions wait first.
  /// It may push out the `expendable` step instead of the oldest, if that spares writing.
  void start_saving(Index number, const VariableStore& store, const SaveOptions& options = {},
                    std::optional<Index> spared = {}, std::optional<Index> expendable = {}) const {
    begin_save(number, store, options, spared, expendable, false);
  }
  /// Returns whether no save is under way any more. It sends nothing unless one was.
  bool poll() const;
  void wait() const;

  /// Calls `use` on the newest checkpoint and, with a warning, on older ones for as long as they prove
  /// damaged. Returns false if there is none. If there are only damaged ones, it throws and keeps them.
  bool use_newest(const std::function<void(const Checkpoint&)>& use) const;
  bool restore_newest(const VariableStore& store) const {
    return use_newest([&](const Checkpoint& checkpoint) { checkpoint.restore(store); });
  }

 private:
  struct State;

  void begin_save(Index number, const VariableStore& store, const SaveOptions& options,
                  std::optional<Index> spared, std::optional<Index> expendable, bool is_awaited) const;

  std::filesystem::path folder_;
  Communicator communicator_;
  Index keep_ = 1;
  std::shared_ptr<State> state_;
};

}  // namespace shardgrad
