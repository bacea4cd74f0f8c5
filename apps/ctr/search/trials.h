#pragma once

#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/observer.h"
#include "shardgrad/apps/ctr/search/held_out.h"
#include "shardgrad/apps/runs/run_folder.h"

namespace shardgrad::ctr::detail {

/// A finished run of a search.
struct Trial {
  std::string name;  ///< its folder, within the search's
  Index steps = 0, best_step = 0, examples = 0, skipped_rows = 0;
  double seconds = 0;
  double work = 0;  ///< about its multiplications
  std::vector<std::string> warnings;
  ModelCard card;
  cli::SettingValues network;  ///< the settings that shape it, with all that were derived
  bool keeps_field_order = false;
  std::vector<float> outputs;  ///< for its held-out rows
};

/// Runs a search's trials one after another, each as an ordinary run in a numbered folder. A search that is
/// resumed asks for the same ones again, and those that had finished are only read. All functions are
/// collectives.
class Trials {
 public:
  /// The sample and the schema are those of `data`, which is open, and must outlive it.
  Trials(const ModelRegistry& models, RunPaths search, Dataset data, const RowSample& sample,
         const DataSchema& schema, bool resumes, Observer& observer, Communicator world);

  /// Why no trial can have these settings, or nothing. Neither the machine nor the disk has a say in that.
  /// The first trial, as given, is always tried.
  std::optional<std::string> objection_to(const TrainConfig& config) const;
  /// Throws `Stopped` if it was asked to stop.
  Trial run(const TrainConfig& config);

  /// The rows that a trial with these settings holds out.
  std::unique_ptr<RowScan> held_out_rows(const TrainConfig& config) const;

  std::filesystem::path model_of(const std::string& name) const {
    return RunPaths{folders_.at(name)}.model();
  }

  /// The sums over all trials so far, and the most rows that one has skipped.
  const Trial& total() const { return total_; }

 private:
  std::string summary_of(const RunPaths& run) const;

  RunPaths train_in(RunPaths run, TrainConfig config);
  const RowChoice& holdout_of(TrainConfig config) const;
  TrainConfig settled(TrainConfig config) const;
  void discard_if_another(const RunPaths& run, const TrainConfig& config) const;

  const ModelRegistry* models_;
  RunPaths search_;
  Dataset data_;
  const RowSample* sample_;
  mutable std::map<Index, RowChoice> holdouts_;  // by fold, or -1 for a trial on all rows
  bool resumes_;
  Observer* observer_;
  Communicator world_;
  Index count_ = 0;
  Trial total_;
  RunFolder scratch_;  // for trials that the search's folder has no room for
  std::map<std::string, std::filesystem::path> folders_;  // by trial
  ModelCard card_;                                        // what all trials share
};

}  // namespace shardgrad::ctr::detail
