#include "shardgrad/io/checkpoint_series.h"

#include <future>
#include <set>

#include "shardgrad/core/log.h"
#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/io/checkpoint/save.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folder_lock.h"
#include "shardgrad/io/files/folders.h"
#include "shardgrad/io/files/hdf5.h"

namespace shardgrad {

// A save goes through two jobs on a thread of their own, each of which the ranks agree to be done: all sync
// their files, and then rank 0 commits the folder and deletes the old ones.
struct CheckpointSeries::State {
  std::optional<detail::FolderLock> lock;
  std::set<Index> damaged;  // the steps that `use_newest` passed over
  std::map<Index, detail::EarlierSave> saves;

  std::optional<detail::PendingSave> pending;
  Index number = 0;
  std::vector<std::filesystem::path> pushed_out;
  std::vector<std::string> warnings;
  bool is_synced = false;
  std::future<void> job;  // last, since its end waits for the thread

  void commit() {
    if (lock) lock->require_held();
    pending.value().commit();
    if (!lock) return;
    detail::sweep_leftovers(pending->saved().folder.parent_path(), "step-");
    for (const std::filesystem::path& old : pushed_out) {
      // The new checkpoint is safe by now, so an old one that stays is no reason to end the run.
      try {
        detail::discard_folder(old, detail::is_checkpoint_file);
      } catch (const Error& error) {
        warnings.push_back(fmt::format("an old checkpoint is kept for now: {}", error.what()));
      }
    }
  }

  void finish_job(const Communicator& communicator) {
    try {
      communicator.together([&] {
        job.get();
        for (const std::string& warning : std::exchange(warnings, {})) warn(warning);
      });
    } catch (const Error&) {
      std::exchange(pending, std::nullopt).value().abandon();
      throw;
    }
    if (!std::exchange(is_synced, true)) {
      job = std::async(std::launch::async, &State::commit, this);
      return;
    }
    damaged.erase(number);
    saves[number] = std::exchange(pending, std::nullopt).value().saved();
  }
};

CheckpointSeries::CheckpointSeries(const std::filesystem::path& folder, const Communicator& communicator,
                                   Index keep)
    : folder_(folder), communicator_(communicator), state_(std::make_shared<State>()) {
  set_keep(keep);
  detail::skip_hdf5_clean_up();
  communicator.on_first_rank([&] {
    state_->lock.emplace(folder);
    detail::sweep_leftovers(folder, "step-");
  });
}

void CheckpointSeries::set_keep(Index keep) {
  if (keep < 1) fail("a series must keep at least 1 checkpoint, not {}", keep);
  keep_ = keep;
}

std::vector<Index> CheckpointSeries::steps() const {
  wait();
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
  begin_save(number, store, options, spared, {}, true);
  wait();
}

void CheckpointSeries::begin_save(Index number, const VariableStore& store, const SaveOptions& options,
                                  std::optional<Index> spared, std::optional<Index> expendable,
                                  bool is_awaited) const {
  const detail::CallName call("CheckpointSeries::save");
  const std::vector<Index> all = steps();
  State& state = *state_;
  communicator_.on_first_rank([&] { state.lock.value().require_held(); });
  // Newest first. Damaged steps must not push out valid ones, and go only once the run has passed them.
  const auto steps_to_go = [&](Index anyway) {
    std::vector<Index> going;
    Index valid = 1;
    for (auto step = all.rbegin(); step != all.rend(); ++step) {
      if (*step == number || *step == anyway ||
          (*step < number && (state.damaged.contains(*step) || ++valid > keep_) && *step != spared))
        going.push_back(*step);
    }
    return going;
  };
  const bool has_enough = std::ssize(all) - std::ssize(state.damaged) >= keep_;
  std::vector<Index> going =
      steps_to_go(has_enough && expendable != spared ? expendable.value_or(number) : number);
  const auto base = std::ranges::find_if(going, [&](Index step) { return state.saves.contains(step); });
  state.pending.emplace(store, path_of(number), options, is_awaited,
                        base == going.end() ? nullptr : &state.saves.at(*base));
  if (!state.pending->is_increment()) going = steps_to_go(number);
  state.pushed_out.clear();
  for (const Index step : going) {
    state.saves.erase(step);
    if (step != number) state.pushed_out.push_back(path_of(step));
  }
  state.number = number;
  state.is_synced = false;
  state.job = std::async(std::launch::async, &detail::PendingSave::sync, &*state.pending);
}

bool CheckpointSeries::poll() const {
  const detail::CallName call("CheckpointSeries::poll");
  const auto is_done = [&] {
    return state_->job.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  if (state_->pending && communicator_.min(is_done() ? 1 : 0) == 1) state_->finish_job(communicator_);
  return !state_->pending;
}

void CheckpointSeries::wait() const {
  const detail::CallName call("CheckpointSeries::wait");
  while (state_->pending) state_->finish_job(communicator_);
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
      state_->damaged.insert(*step);
      warn(fmt::format("{}; falling back to step {}", damage.what(), step[1]));
    }
  }
  return false;
}

}  // namespace shardgrad
