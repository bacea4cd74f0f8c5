#include "shardgrad/io/checkpoint_series.h"

#include "shardgrad/core/log.h"
#include "shardgrad/io/detail/folders.h"

namespace shardgrad {

CheckpointSeries::CheckpointSeries(const std::filesystem::path& folder, const Communicator& communicator,
                                   Index keep)
    : folder_(folder), communicator_(communicator) {
  set_keep(keep);
  communicator.together([&] {
    if (communicator.rank() != 0) return;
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
  save_checkpoint(store, path_of(store.step()), options);
  communicator_.together([&] {
    if (communicator_.rank() != 0) return;
    // Later steps can only be damaged ones that a resume passed over, and must not push out sound ones.
    std::vector<Index> older = detail::numbered_steps(folder_);
    std::erase_if(older, [&](Index step) { return step > store.step(); });
    for (Index i = 0; i < std::ssize(older) - keep_; ++i) {
      if (older[i] != spared) detail::discard_folder(path_of(older[i]));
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
        fail<DamagedCheckpoint>("{}. No checkpoint in {} is sound; none was deleted", damage.what(),
                                folder_.string());
      warn(fmt::format("{}; falling back to step {}", damage.what(), step[1]));
    }
  }
  return false;
}

}  // namespace shardgrad
