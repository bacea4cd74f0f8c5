#pragma once

#include <set>

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/data/schema.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// How a file is written, where detection is not wanted.
struct LayoutFlags {
  std::string format, separator, header;
  const Index* skip_bad_rows = nullptr;  ///< if the program can skip any

  void add_to(FlagSet& flags);
  LayoutHints applied_to(LayoutHints hints) const;
};

/// All settings of a run. Those without a default are 0 or empty until they are given or derived from the
/// data.
class TrainFlags {
 public:
  explicit TrainFlags(const ModelType& type);
  TrainFlags(const TrainFlags&) = delete;
  TrainFlags& operator=(const TrainFlags&) = delete;
  ~TrainFlags() = default;

  /// Takes the command line and --config. False after --help or --version.
  bool read(const std::vector<std::string>& arguments, bool speaks);
  /// Throws for flags that make no sense together.
  void check() const;
  /// Replaces --epochs or --steps.
  void set_total_steps(Index total);

  /// Whether a flag was given, inherited or derived.
  bool has(const std::string& name) const { return known_.contains(name); }
  /// Sets a flag that `has` no value.
  template <class T>
  void derive(const std::string& name, T& setting, std::type_identity_t<T> value) {
    if (!known_.insert(name).second) return;
    setting = value;
    derived_.insert(name);
  }

  enum class Inheritance : std::uint8_t { resume, continuation, warm_start, prediction };
  /// Fills in what was not given from an earlier run's settings. Throws for a given flag that must not
  /// differ.
  void inherit(const Metadata& saved, Inheritance kind);
  void save_to(Metadata& metadata) const;
  std::string to_toml() const { return set_.to_toml(values()); }

  ColumnOptions column_options(const std::vector<Target>& model_targets) const;
  bool stops_early() const { return !has("epochs") && !has("steps"); }

  std::vector<std::string> train, eval;
  LayoutFlags layout{.skip_bad_rows = &skip_bad_rows};
  std::string label, task = "binary", weight, group_by, numeric_encoding = "both";
  std::vector<std::string> positive, numeric, categorical, ignore, multi, cross;
  double label_threshold = 0;
  Index skip_bad_rows = 0;

  Settings network;
  std::string tables = "dynamic";
  Index rows = 0, partitions = 0;
  std::vector<std::string> init_embedding, embedding_tokens, freeze;
  Index min_count = 0, max_keys = 0, ttl_steps = 0;
  std::string eviction = "least_recent", table_memory;

  std::string optimizer = "adam", dense_optimizer, schedule = "constant";
  double lr = 0, dense_lr = 0, l2 = 0, dense_l2 = 0, l1 = 0, momentum = 0.9, weight_decay = 0.01,
         initial_accumulator = 0, dense_initial_accumulator = 0, clip_norm = 0;
  Index warmup_steps = 0, schedule_steps = 0;
  Index batch_size = 0, block_size = 0, epochs = 0, steps = 0, seed = 0;
  bool no_shuffle = false;

  double holdout = 0;
  std::string holdout_by = "random";
  Index eval_every = 0, patience = 8, log_every = 0;

  std::string out, continue_from, warm_start, config;
  std::vector<std::string> warm_start_only;
  Index checkpoint_every = 0, keep = 2, threads = 0;
  bool resume = false, json = false, profile = false;

 private:
  void add_data_flags();
  void add_model_flags(const ModelType& type);
  void add_training_flags();
  void add_run_flags();
  FlagValues values() const;
  bool inherits(const Flag& flag, Inheritance kind, const std::set<std::string>& derived) const;

  FlagSet set_;
  std::set<std::string> given_, known_, derived_;
};

/// Splits each NAME=VALUE of a flag at its first equals sign.
std::vector<std::pair<std::string, std::string>> name_value_pairs(const std::string& flag,
                                                                  const std::vector<std::string>& texts);

}  // namespace shardgrad::ctr::detail
