#include "shardgrad/apps/runs/run_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folder_lock.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

// With the host's name, since some shared file systems keep a lock only on the host that took it.
std::string scratch_prefix() { return fmt::format(".shardgrad-{}@{}=", getuid(), host_name()); }

}  // namespace

std::optional<Record> read_start(const RunPaths& run, const SettingHistory& settings,
                                 const Communicator& world) {
  std::string text;
  world.on_first_rank([&] {
    if (fs::exists(run.start_record())) {
      const File file = File::open(run.start_record());
      text = file.read_text(0, file.size()) + "\n";
    } else if (fs::exists(run.config())) {
      // This is all that is left of a run whose checkpoints have been deleted.
      text = settings.record_of_file(run.config()).to_text();
    }
  });
  text = world.broadcast(text);
  if (text.empty()) return std::nullopt;
  return read_start_record(text, run.start_record(), settings.own_flags());
}

RunFolder::RunFolder(fs::path out, bool resume, const Communicator& world)
    : world_(world), paths_{std::move(out)} {
  if (!is_kept()) return;
  const std::string name = paths_.folder;
  if_kept([&] {
    if (!resume && paths_.holds_a_run())
      refuse("{} already holds a run; pass `resume` to go on with it, or choose another `out`", name);
    if (paths_.holds_a_run() && paths_.checkpoint_steps().empty() && !fs::exists(paths_.start_record())) {
      refuse(
          "{} holds a finished run without its checkpoints, which cannot be resumed; choose another `out`, "
          "and use `warm_start`",
          name);
    }
    // A run whose checkpoints have been deleted is still known by its plots.
    const bool are_ours = fs::exists(paths_.checkpoints()) || (resume && fs::exists(paths_.tensorboard()));
    for (const fs::path& file : {paths_.config(), paths_.metrics()}) {
      if (fs::exists(file) && !are_ours)
        refuse("the run would write over {}; move that, or choose another `out`", file.string());
    }
    require_replaceable(paths_.model());
  });

  checkpoints_.emplace(paths_.checkpoints(), world);
  // Look again under the lock, for which a run that has just ended may have kept us waiting.
  if_kept([&] {
    if (!resume && paths_.holds_a_run())
      refuse("{} has just been used by another run; choose another `out`", name);
  });
}

RunFolder::~RunFolder() {
  checkpoints_.reset();  // whose thread may still be at work there
  std::error_code ignored;
  if (!scratch_.empty() && world_.rank() == 0) fs::remove_all(scratch_, ignored);
}

void RunFolder::if_kept(const std::function<void()>& work_of_first_rank) const {
  if (is_kept()) world_.on_first_rank(work_of_first_rank);
}

const CheckpointSeries& RunFolder::checkpoints() {
  if (checkpoints_) return *checkpoints_;
  // Several nodes need a folder that they share, which the working one usually is.
  const fs::path parent = world_.node().size() == world_.size() ? scratch_folder() : fs::current_path();
  std::string name = parent / (scratch_prefix() + "XXXXXX");
  world_.on_first_rank([&] {
    sweep_abandoned(parent, scratch_prefix());
    if (mkdtemp(name.data()) == nullptr)
      refuse("cannot make {} for the best model: {}; give `out`", name, std::strerror(errno));
  });
  scratch_ = world_.broadcast(name);
  return checkpoints_.emplace(scratch_, world_, 1);
}

fs::path RunFolder::working_folder() {
  checkpoints();
  return is_kept() ? paths_.folder : scratch_;
}

std::optional<Record> RunFolder::earlier_start(const SettingHistory& settings) const {
  std::optional<Record> record = read_start(paths_, settings, world_);
  if (!record || !record->is_withdrawn) return record;
  // A start that failed may have been the mistake itself, so its settings are neither kept nor dropped
  // unasked.
  const std::vector<std::string> left_out = settings.left_out_of(*record);
  if (left_out.empty()) return std::nullopt;
  if (settings.accepts_changes()) return record;
  refuse(
      "the run in {} failed before its first step, with settings that are not given now: {}; pass "
      "`accept_changes` to keep them, or leave out `resume` to start anew",
      paths_.folder.string(), joined(left_out, ", "));
}

void RunFolder::record_start(const Record& record) const {
  if_kept([&] { write_atomically(paths_.start_record(), record.to_text()); });
}

void RunFolder::begin_anew(const Record& given) {
  record_start(given);
  begun_with_ = given;
}

void RunFolder::withdraw_if_new() {
  if (!begun_with_ || !is_kept() || world_.rank() != 0) return;
  begun_with_->is_withdrawn = true;
  try {
    write_atomically(paths_.start_record(), begun_with_->to_text());
  } catch (const Error& error) {
    warn(error.what());
  }
}

void RunFolder::mark_unfinished(const std::string& config) const {
  if_kept([&] {
    // Set aside, so that the next summary can take over its permissions.
    if (fs::exists(paths_.summary())) rename_path(paths_.summary(), paths_.last_summary());
    // This also syncs the folder.
    write_atomically(paths_.config(), config);
  });
}

void RunFolder::open_logs(Index metrics_bytes, Index last_plotted, const std::vector<GraphNode>& graph) {
  if (!is_kept()) return;
  if_kept([&] {
    metrics_ = File::open_writable(paths_.metrics());
    metrics_bytes_ = std::min(metrics_bytes, metrics_.size());
    metrics_.truncate(metrics_bytes_);
  });
  const bool is_new = checkpoints().steps().empty();
  board_.emplace(paths_.tensorboard(), world_, is_new ? -1 : last_plotted);
  if (is_new && !graph.empty()) if_kept([&] { board_->graph(graph); });
}

Index RunFolder::log(Index step, const LogLine& line) {
  if_kept([&] {
    metrics_.write(metrics_bytes_, line.json + "\n");
    for (const auto& [tag, value] : line.scalars) board_->scalar(tag, step, value);
    metrics_bytes_ += std::ssize(line.json) + 1;
  });
  return world_.max(metrics_bytes_);
}

void RunFolder::log_weights(const VariableStore& store, Index step) {
  if (!board_) return;
  for (const AnyVariable& variable : store.trainable_variables()) board_->histogram(variable, step);
}

void RunFolder::sync_logs() {
  if (!board_) return;
  if_kept([&] {
    metrics_.sync();
    board_->sync();
  });
}

void RunFolder::start_saving(const VariableStore& store, Index step, const SaveOptions& options, Index keep,
                             Index spared, std::optional<Index> expendable) {
  if (is_kept()) checkpoints_->set_keep(keep);
  checkpoints().start_saving(step, store, options, spared, expendable);
}

bool RunFolder::finish_saving(bool waits) {
  if (waits) checkpoints().wait();
  if (!checkpoints().poll()) return false;
  // Beside a checkpoint the start record is never read, so it may stay if it cannot be removed.
  if (std::error_code ignored; is_kept() && world_.rank() == 0) fs::remove(paths_.start_record(), ignored);
  return true;
}

std::optional<Checkpoint> RunFolder::open_intact(const fs::path& path, std::string& damage) const {
  try {
    const Checkpoint checkpoint(path, world_);
    checkpoint.verify();
    return checkpoint;
  } catch (const InputError& error) {
    damage = error.what();
    return std::nullopt;
  }
}

std::optional<Checkpoint> RunFolder::open_best(Index best_step, Index last_step) {
  std::string damage, no_model;
  if (std::optional<Checkpoint> best = open_intact(checkpoints().path_of(best_step), damage)) return best;
  std::optional<Checkpoint> model = is_kept() ? open_intact(paths_.model(), no_model) : std::nullopt;
  if (!model || model->step() == last_step) {
    warn(fmt::format("the best checkpoint is lost ({}); keeping the last model instead", damage));
    return std::nullopt;
  }
  if (model->step() != best_step) {
    fail<InputError>(
        "the best checkpoint is lost ({}), and the last may be worse than {}; move that away to have the "
        "last instead",
        damage, paths_.model().string());
  }
  warn(fmt::format("the best checkpoint is lost ({}), but {} has its weights and stays as it is", damage,
                   paths_.model().string()));
  return model;
}

void RunFolder::discard_checkpoint(Index step) {
  if_kept([&] { discard_folder(paths_.checkpoint(step), is_run_file); });
}

void RunFolder::finish(const VariableStore& store, const Record& record, const std::string& summary_json) {
  if (!is_kept()) return;
  save_checkpoint(store, paths_.model(),
                  {.training_state = false, .metadata = record.model_only().to_metadata()});
  sync_logs();
  if_kept([&] {
    write_atomically(paths_.last_summary(), summary_json + "\n");
    rename_path(paths_.last_summary(), paths_.summary());
    File::open(paths_.folder).sync();
  });
}

}  // namespace shardgrad::detail
