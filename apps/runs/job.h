#pragma once

// A trainer is a `Job`: it knows its data and its network. The engine owns the order of a run's life.
//
//     check, open, build    start.cpp: from nothing, from the run's own checkpoint, or from another run
//     begin
//     step, report, ...     engine.cpp: until the length is reached or validation stops improving
//     build, step, ...      the refit, if the plan has one
//     conclude, summarise   and the model is saved
//
// A checkpoint may follow any step, and follows a stop or an error.

#include "shardgrad/apps/run_options.h"
#include "shardgrad/apps/runs/run_folder.h"
#include "shardgrad/optim/block_step.h"

namespace shardgrad::detail {

/// What a run's weights come from.
struct Start {
  enum class Kind : std::uint8_t { fresh, resumed, continued, warm };

  Kind kind = Kind::fresh;
  std::string path;  ///< as the user knows it
  std::optional<Checkpoint> checkpoint;
  Record record;  ///< that checkpoint's
};

enum class RunPhase : std::uint8_t { first, refit };

/// How a run that has stopped early comes to know its held-out rows.
enum class Refitting : std::uint8_t {
  none,
  anew,    ///< from its first weights, on all rows, for as many epochs as were best
  onward,  ///< from its best weights, for one epoch of the job's choosing
};

/// Of the phase that has been built.
struct Plan {
  Index epoch_steps = 0;  ///< 0 for a model that takes no steps
  Index most_steps = 0;   ///< in the first phase
  bool validates = false;
  std::optional<Index> eval_every;
  Index patience = 0;
  Refitting refit = Refitting::none;
  bool starts_from_files = false;  ///< which may be gone by the time of the refit
  bool validation_changes_weights = false;
  /// A bounded loss does not grow when weights diverge, so they are checked before every checkpoint.
  bool has_bounded_loss = false;
  Index least_checkpoint_bytes = 0;  ///< if more is certain than the store holds now
  std::string divergence_remedy;     ///< as in "Try ..."
  std::string memory_remedy;         ///< for a step that does not fit
};

/// Summed over a block's examples.
struct BlockLoss {
  Index examples = 0;
  double loss = 0;
  double ignorant_loss = 0;  ///< about that of a model that knows nothing
};

struct RunProgress {
  Index step = 0;
  double epoch = 0;  ///< a refit counts from 0 again
  Index examples = 0;
  double seconds = 0;
  std::optional<double> train_loss;              ///< since the report before
  Index memory_bytes = 0;                        ///< resident, on the largest rank
  double examples_per_second = 0;                ///< of this call
  double seconds_left = 0;                       ///< with early stopping, if no validation improves again
  std::map<std::string, double> gradient_norms;  ///< of this step, by variable
};

struct RunResult {
  bool finished = false;  ///< if not, it was asked to stop
  RunState state;
  Index last_step = 0;
  std::string checkpoint;  ///< relative to the run folder
  Provenance provenance;
  std::optional<StepProfile> profile;

  // Of a finished run.
  Index best_step = 0;
  std::string model_digest;

  Index steps() const { return last_step - state.first_step; }
};

/// The settings that the engine reads and completes.
struct JobSettings {
  template <class Config>
  JobSettings(SettingsOf<Config>& all, ModelKind model_kind)
      : kind(model_kind),
        history(all),
        options(all.config.run),
        epochs(all.config.training.epochs),
        steps(all.config.training.steps) {}

  bool stops_early() const { return !epochs && !steps; }

  ModelKind kind;
  SettingHistory& history;
  const RunOptions& options;
  std::optional<Index>& epochs;
  std::optional<Index>& steps;
};

/// Every function is a collective, and throws on all ranks or on none.
class Job {
 public:
  virtual ~Job() = default;

  /// Throws unless it can start from that checkpoint. No setting has been inherited yet.
  virtual void check(const Start& /*start*/) const {}
  /// Opens the data, and settles what it means. It is called again if a checkpoint proves damaged or
  /// diverged.
  virtual void open(const Start& start) = 0;
  /// By the setting that names it: the data that decides the model. An entry may be null.
  virtual std::map<std::string, const Source*> data() const = 0;
  /// Makes the network anew, with the weights of `start`, and all that its steps need.
  virtual void build(const Start& start, RunPhase phase) = 0;
  /// Once, before the first step of a call: last checks, and an introduction for the observer.
  virtual void begin(const Start& start, const RunState& state) = 0;

  virtual const VariableStore& store() const = 0;
  virtual Plan plan() const = 0;
  virtual std::vector<GraphNode> graph() const { return {}; }

  /// Trains on the batch of this `number`, counted from 0 in each phase.
  virtual StepResult step(Index number, const Ballot& ballot) = 0;
  /// This rank's blocks of that batch, without dropout. Nothing changes.
  virtual std::vector<BlockLoss> measure(Index number) = 0;

  /// Of a job that takes steps.
  virtual Optimizer& optimizer() = 0;
  /// On one process: what gives the losses of the first block, outside any step.
  virtual std::function<Var()> losses_of_first_block() = 0;

  /// Of the weights as they are, on the validation rows.
  virtual ValidationLoss objective() = 0;
  virtual LogLine report(const RunProgress& now, bool validates) = 0;
  enum class Report : std::uint8_t { plain, validation, best_validation };
  /// That line has been logged; now the observer may hear of it.
  virtual void reported(Report kind) = 0;

  /// Takes the weights of an earlier step of this run, which was its best. No step follows.
  virtual void go_back_to(const Checkpoint& best) { best.restore(store()); }
  /// Fills in `model` and `job_state`.
  virtual void describe(Record& record) = 0;
  /// Evaluates the run's model, which is in the store, and may warn.
  virtual void conclude(const RunResult& result) = 0;
  /// The text of summary.json.
  virtual std::string summarise(const RunResult& result) = 0;
};

/// A collective that takes a job through its life. Returns nothing if it was stopped while it started.
std::optional<RunResult> run_job(Job& job, const JobSettings& settings, RunObserver& observer,
                                 const Communicator& world);

}  // namespace shardgrad::detail
