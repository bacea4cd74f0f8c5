#include "shardgrad/apps/runs/run_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folder_lock.h"
#include "shardgrad/io/files/folders.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

// With the host's name, since some shared file systems keep a lock only on the host that took it.
std::string scratch_prefix() { return fmt::format(".shardgrad-{}@{}=", getuid(), host_name()); }

}  // namespace

RunFolder::RunFolder(fs::path out, bool resume, const Communicator& communicator)
    : communicator_(communicator), path_(std::move(out)) {
  if (!is_kept()) return;
  const auto holds_a_run = [&] {
    return fs::exists(path_ / "summary.json") || fs::exists(path_ / "model") ||
           !checkpoint_steps(path_).empty() || fs::exists(path_ / "search/1/model") ||
           !checkpoint_steps(path_ / "search/1").empty();
  };
  on_first_rank([&] {
    if (!resume && holds_a_run())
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
    if (!resume && holds_a_run())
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
  communicator_.on_first_rank([&] {
    sweep_abandoned(parent, scratch_prefix());
    if (mkdtemp(name.data()) == nullptr)
      refuse("cannot make {} for the best model: {}; give `out`", name, std::strerror(errno));
  });
  scratch_ = communicator_.broadcast(name);
  return checkpoints_.emplace(scratch_, communicator_, 1);
}

std::optional<Metadata> RunFolder::earlier_start(const SettingHistory& settings) const {
  std::optional<Metadata> record = start_record().read(settings);
  if (!record || !StartRecord::is_withdrawn(*record)) return record;
  // A start that failed may have been the mistake itself, so its settings are neither held nor dropped
  // unasked.
  const std::vector<std::string> left_out = settings.left_out_of(*record);
  if (left_out.empty()) return std::nullopt;
  if (settings.accepts_changes()) return record;
  refuse(
      "the run in {} failed before its first step, with settings that are not given now: {}; pass "
      "`accept_changes` to keep them, or leave out `resume` to start anew",
      path_.string(), joined(left_out, ", "));
}

void RunFolder::begin_anew(const SettingHistory& settings) {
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

void RunFolder::start(const SettingHistory& settings, Index keep, LogPosition position,
                      const std::function<std::vector<GraphNode>()>& graph) {
  if (!checkpoints_ || !is_kept()) return;
  checkpoints_->set_keep(keep);  // which may have been inherited since
  on_first_rank([&] {
    std::error_code error;
    fs::remove(path_ / "summary.json", error);
    if (error) fail("cannot remove {}: {}", (path_ / "summary.json").string(), error.message());
    // This also syncs the folder.
    write_atomically(path_ / "config.toml", settings.to_toml());
    metrics_ = File::open_writable(path_ / "metrics.jsonl");
    metrics_bytes_ = std::min(position.metrics_bytes, metrics_.size());
    metrics_.truncate(metrics_bytes_);
  });
  const bool fresh = checkpoints().steps().empty();
  board_.emplace(path_ / "tensorboard", communicator_, fresh ? -1 : position.last_plotted);
  on_first_rank([&] {
    if (fresh && graph) board_->graph(graph());
  });
}

Index RunFolder::log(Index step, const std::string& json,
                     const std::vector<std::pair<std::string, double>>& scalars) {
  on_first_rank([&] {
    const std::string line = json + "\n";
    metrics_.write(metrics_bytes_, line);
    for (const auto& [tag, value] : scalars) board_->scalar(tag, step, value);
    metrics_bytes_ += std::ssize(line);
  });
  return communicator_.max(metrics_bytes_);
}

void RunFolder::log_weights(const VariableStore& store, Index step) {
  if (!board_) return;
  for (const AnyVariable& variable : store.trainable_variables()) board_->histogram(variable, step);
}

void RunFolder::sync_logs() {
  on_first_rank([&] {
    metrics_.sync();
    board_->sync();
  });
}

std::optional<Error> RunFolder::save(const VariableStore& store, Index step, const Metadata& metadata,
                                     Index spared, Histograms histograms) {
  std::optional<Error> log_failure;
  try {
    if (histograms == Histograms::yes) log_weights(store, step);
    sync_logs();
  } catch (const Error& error) {
    log_failure = error;
  }
  checkpoints().save_as(step, store, {.training_state = is_kept(), .metadata = metadata}, spared);
  start_record().remove();
  return log_failure;
}

std::string RunFolder::save_after(const Error& error, const std::function<void()>& save_run) {
  if (!is_kept()) return "";
  const StopScope not_stoppable;
  std::string outcome;
  try {
    save_run();
  } catch (const Error& second) {
    if (std::string_view(second.what()) != error.what())
      outcome = fmt::format("\n  Saving failed: {}", second.what());
  }
  const std::vector<Index> saved = checkpoints().steps();
  if (!saved.empty()) outcome += fmt::format("\n  The run is saved at step {}.", saved.back());
  return outcome + (saved.empty() ? "\n " : "") +
         advice(
             " Go on with `resume`, and add `accept_changes` if you correct the data or change a training "
             "setting");
}

void RunFolder::finish(const VariableStore& store, const Metadata& model, const std::string& summary_json) {
  if (!is_kept()) return;
  save_checkpoint(store, path_ / "model", {.training_state = false, .metadata = model});
  if (board_) sync_logs();
  on_first_rank([&] { write_atomically(path_ / "summary.json", summary_json + "\n"); });
}

void rethrow_with_advice(const Error& error, const std::string& remedy, const std::string& outcome) {
  if (dynamic_cast<const NonFiniteError*>(&error) != nullptr)
    fail<NonFiniteError>("{}. Try {}{}", error.what(), remedy, outcome);
  if (dynamic_cast<const InputError*>(&error) != nullptr) throw InputError(error.what() + outcome);
  throw Error(error.what() + outcome);
}

}  // namespace shardgrad::detail
