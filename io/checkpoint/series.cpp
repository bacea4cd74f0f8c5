#include "shardgrad/io/checkpoint_series.h"

#include "shardgrad/core/log.h"
#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folder_lock.h"
#include "shardgrad/io/files/folders.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad {

namespace {

// The new checkpoint is safe by now, so an old one that stays is no reason to end the run.
void discard_or_warn(const std::filesystem::path& folder) {
  try {
    detail::discard_folder(folder, detail::is_checkpoint_file);
  } catch (const Error& error) {
    warn(fmt::format("an old checkpoint is kept for now: {}", error.what()));
  }
}

}  // namespace

CheckpointSeries::CheckpointSeries(const std::filesystem::path& folder, const Communicator& communicator,
                                   Index keep)
    : folder_(folder), communicator_(communicator) {
  set_keep(keep);
  detail::skip_hdf5_clean_up();
  communicator.on_first_rank([&] {
    lock_ = std::make_shared<detail::FolderLock>(folder);
    detail::sweep_leftovers(folder, "step-");
  });
}

void CheckpointSeries::set_keep(Index keep) {
  if (keep < 1) fail("a series must keep at least 1 checkpoint, not {}", keep);
  keep_ = keep;
}

std::vector<Index> CheckpointSeries::steps() const {
  return communicator_.all_gather(communicator_.rank() == 0 ? detail::numbered_steps(folder_)
                                                            : std::vector<Index>())[0];
}

std::filesystem::path CheckpointSeries::path_of(Index step) const {
  return folder_ / fmt::format("step-{}", step);
}

void CheckpointSeries::save(const VariableStore& store, const SaveOptions& options,
                            std::optional<Index> spared) const {
  save_as(store.step(), store, options, spared);
}

void CheckpointSeries::save_as(Index number, const VariableStore& store, const SaveOptions& options,
                               std::optional<Index> spared) const {
  const detail::CallName call("CheckpointSeries::save");
  communicator_.together([&] {
    if (lock_) lock_->require_held();
  });
  save_checkpoint(store, path_of(number), options);
  damaged_.erase(number);
  communicator_.on_first_rank([&] {
    detail::sweep_leftovers(folder_, "step-");
    // Damaged steps must not push out valid ones, and go only once the run has passed them.
    const std::vector<Index> all = detail::numbered_steps(folder_);
    Index valid = 0;
    for (auto step = all.rbegin(); step != all.rend(); ++step) {
      const bool stays = *step > number || (!damaged_.contains(*step) && ++valid <= keep_);
      if (!stays && *step != spared) discard_or_warn(path_of(*step));
    }
  });
}

bool CheckpointSeries::use_newest(const std::function<void(const Checkpoint&)>& use) const {
  const std::vector<Index> all = steps();
  for (auto step = all.rbegin(); step != all.rend(); ++step) {
    try {
      use(Checkpoint(path_of(*step), communicator_));
      return true;
    } catch (const DamagedCheckpoint& damage) {
      if (step + 1 == all.rend())
        fail<DamagedCheckpoint>("{}. No checkpoint in {} is valid; none was deleted", damage.what(),
                                folder_.string());
      damaged_.insert(*step);
      warn(fmt::format("{}; falling back to step {}", damage.what(), step[1]));
    }
  }
  return false;
}

}  // namespace shardgrad
