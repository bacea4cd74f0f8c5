#include "shardgrad/apps/ctr/train/run_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "shardgrad/apps/ctr/network/run_paths.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folder_lock.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::ctr::detail {
namespace {

namespace fs = std::filesystem;

// With the host's name, since some shared file systems keep a lock only on the host that took it.
std::string scratch_prefix() { return fmt::format(".shardgrad-{}@{}=", getuid(), host_name()); }

}  // namespace

RunFolder::RunFolder(const TrainConfig::Run& run, const Communicator& communicator)
    : communicator_(communicator), path_(run.out) {
  if (!is_kept()) return;
  const auto holds_a_run = [&] {
    return fs::exists(path_ / "summary.json") || fs::exists(path_ / "model") ||
           !checkpoint_steps(path_).empty() || fs::exists(path_ / "search/1/model") ||
           !checkpoint_steps(path_ / "search/1").empty();
  };
  on_first_rank([&] {
    if (!run.resume && holds_a_run())
      refuse("{} already holds a run; pass `resume` to go on with it, or choose another `out`",
             path_.string());
    if (holds_a_run() && checkpoint_steps(path_).empty() && !start_record().exists()) {
      refuse(
          "{} holds a finished run without its checkpoints, which cannot be resumed; choose another `out`, "
          "and use `warm_start`",
          path_.string());
    }
    require_replaceable(path_ / "model");
  });

  checkpoints_.emplace(path_ / "checkpoints", communicator);
  // Again under the lock, for which a run that has just ended may have kept us waiting.
  on_first_rank([&] {
    if (!run.resume && holds_a_run())
      refuse("{} has just been used by another run; choose another `out`", path_.string());
  });
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (!scratch_.empty() && communicator_.rank() == 0) fs::remove_all(scratch_, ignored);
}

void RunFolder::on_first_rank(const std::function<void()>& work) const {
  communicator_.together([&] {
    if (communicator_.rank() == 0 && is_kept()) work();
  });
}

const CheckpointSeries& RunFolder::checkpoints() {
  if (checkpoints_) return *checkpoints_;
  // Several nodes need a folder that they share, which the working one usually is.
  const fs::path parent =
      communicator_.node().size() == communicator_.size() ? scratch_folder() : fs::current_path();
  std::string name = parent / (scratch_prefix() + "XXXXXX");
  communicator_.together([&] {
    if (communicator_.rank() != 0) return;
    sweep_abandoned(parent, scratch_prefix());
    if (mkdtemp(name.data()) == nullptr)
      refuse("cannot make {} for the best model: {}; give `out`", name, std::strerror(errno));
  });
  scratch_ = communicator_.broadcast(name);
  return checkpoints_.emplace(scratch_, communicator_, 1);
}

void RunFolder::begin_anew(const RunSettings& settings) {
  Metadata given;
  settings.save_given_to(given);
  start_record().write(given);
  begun_with_ = given;
}

void RunFolder::withdraw_if_new() {
  try {
    if (begun_with_) start_record().withdraw(*begun_with_);
  } catch (const Error& error) {
    warn(error.what());
  }
}

void RunFolder::discard_checkpoint(Index step) {
  on_first_rank([&] { discard_folder(checkpoint_in(path_, step)); });
}

void RunFolder::start(const RunSettings& settings, const Network& network, const RunState& state) {
  if (!checkpoints_ || !is_kept()) return;
  checkpoints_->set_keep(*settings.config.run.keep);  // which may have been inherited since
  on_first_rank([&] {
    std::error_code error;
    fs::remove(path_ / "summary.json", error);
    if (error) fail("cannot remove {}: {}", (path_ / "summary.json").string(), error.message());
    // This also syncs the folder.
    write_atomically(path_ / "config.toml", settings.to_toml());
    metrics_ = File::open_writable(path_ / "metrics.jsonl");
    metrics_bytes_ = std::min(state.metrics_bytes, metrics_.size());
    metrics_.truncate(metrics_bytes_);
  });
  const bool fresh = checkpoints().steps().empty();
  const Index step = network.store().step();
  const Index last_plotted = state.unreported_step == step ? step - 1 : step;
  board_.emplace(path_ / "tensorboard", communicator_, fresh ? -1 : last_plotted);
  on_first_rank([&] {
    if (fresh) board_->graph(network.graph());
  });
}

Index RunFolder::log(const Progress& progress) {
  on_first_rank([&] {
    const std::string line = to_json(progress) + "\n";
    metrics_.write(metrics_bytes_, line);
    for (const auto& [tag, value] : scalars_of(progress)) board_->scalar(tag, progress.step, value);
    metrics_bytes_ += std::ssize(line);
  });
  return communicator_.max(metrics_bytes_);
}

void RunFolder::log_weights(const VariableStore& store) {
  if (!board_) return;
  for (const AnyVariable& variable : store.trainable_variables()) board_->histogram(variable, store.step());
}

void RunFolder::sync_logs() {
  on_first_rank([&] {
    metrics_.sync();
    board_->sync();
  });
}

void RunFolder::finish(const VariableStore& store, const Metadata& model, const Summary& summary) {
  if (!is_kept()) return;
  save_checkpoint(store, path_ / "model", {.training_state = false, .metadata = model});
  if (board_) sync_logs();
  on_first_rank([&] { write_atomically(path_ / "summary.json", to_json(summary) + "\n"); });
}

}  // namespace shardgrad::ctr::detail
