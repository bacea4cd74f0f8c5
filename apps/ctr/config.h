#pragma once

// The settings of a run. Each is the flag of train_ctr that has its name, and docs/settings.md lists them.
//
// A setting that is left alone is inherited from the run that is resumed or continued. Failing that, a
// `Defaulted` one has its default, and an optional one is off or is derived from the data.

#include <optional>
#include <string>
#include <vector>

#include "shardgrad/apps/ctr/settings.h"
#include "shardgrad/apps/run_options.h"
#include "shardgrad/core/defaulted.h"
#include "shardgrad/core/precision.h"
#include "shardgrad/core/task.h"
#include "shardgrad/dist/store.h"
#include "shardgrad/io/dataset.h"

namespace shardgrad::ctr {

/// A model, by its name for `--model`. One that has no constant here, such as a plug-in's, is given as that
/// name.
struct Architecture {
  static constexpr const char *lr = "lr", *fm = "fm", *wide_deep = "wide_deep", *deepfm = "deepfm",
                              *dcn_v2 = "dcn_v2", *dlrm = "dlrm", *din = "din", *bst = "bst", *mmoe = "mmoe",
                              *ple = "ple", *esmm = "esmm", *tabular = "tabular";

  Architecture(const char* model = tabular) : name(model) {}
  bool operator==(const Architecture&) const = default;

  std::string name;
};

enum class TableKind : std::uint8_t { dynamic, sharded };
enum class RuleName : std::uint8_t { sgd, momentum, nesterov, adagrad, rowwise_adagrad, adam, adamw, ftrl };
enum class ScheduleName : std::uint8_t { constant, cosine, step };

/// The values of `holdout_by` that name no column.
struct HoldoutBy {
  static constexpr const char *random = "random", *tail = "tail";
};

/// A column of text whose cells are lists.
struct ListColumn {
  std::string column;
  char separator = ',';
};

struct FieldFile {
  std::string field;
  std::string path;
};

/// A value for the column, field or variables of that name.
template <class T>
struct NamedValue {
  std::string name;
  T value{};
};

struct TrainConfig {
  using Names = Defaulted<std::vector<std::string>>;
  template <class T>
  using ByName = Defaulted<std::vector<NamedValue<T>>>;

  struct Data {
    Names train, eval;  ///< paths, for a run that is not given a `Dataset`
    Defaulted<Index> skip_bad_rows;
    std::optional<std::string> group_by;
    TextLayout layout;
    std::optional<double> negative_rate;
    Defaulted<std::vector<Join>> join;
  } data;

  struct Columns {
    std::optional<std::string> label;
    Names positive;
    std::optional<double> label_threshold;
    Defaulted<Task> task = Default{Task::binary};
    std::optional<std::string> weight;
    Names numeric, categorical, ignore;
    Defaulted<std::vector<ListColumn>> multi;
    ByName<std::string> share;  ///< as {"history", "item"}
    ByName<Index> keep_last;    ///< an empty name stands for all lists
    Names vector;
    std::optional<std::string> time;  ///< empty for none
    ByName<TimeFormat> time_format;   ///< an empty name stands for all times
    Names extra_labels, extra_regression;
    ByName<std::string> extra_positive;
    Names text;
  } columns;

  struct Model {
    Defaulted<Architecture> architecture;  ///< the setting called `model`
    Defaulted<Index> dim = Default{Settings().dim};
    Defaulted<std::vector<Index>> hidden = Default{Settings().hidden};
    Defaulted<double> dropout;
    Defaulted<Index> cross_layers = Default{2};
    Defaulted<NumericEncoding> numeric_encoding = Default{NumericEncoding::both};
    Names cross;  ///< each as "user:item"
    Defaulted<TableKind> tables = Default{TableKind::dynamic};
    std::optional<Index> rows;
    Defaulted<std::vector<FieldFile>> init_embedding, embedding_tokens;
    Names freeze;
    Defaulted<Precision> precision = Default{Precision::float32};
    ByName<Index> field_dim;
    Defaulted<Index> heads = Default{2};
    Defaulted<Index> experts = Default{4};
    std::optional<Index> pieces;
    Names statistics;  ///< each as "user" or "user:item"; or only "none"
  } model;

  struct Training {
    std::optional<Index> epochs, steps;  ///< with neither, the run stops early
    std::optional<Index> batch_size, block_size;
    Defaulted<Index> seed;
    Defaulted<bool> no_shuffle;
    std::optional<RuleName> optimizer, dense_optimizer;
    std::optional<double> lr, dense_lr;
    std::optional<double> l2;
    Defaulted<double> dense_l2, l1;
    Defaulted<double> momentum = Default{0.9};
    Defaulted<double> weight_decay = Default{0.01};
    std::optional<double> initial_accumulator, dense_initial_accumulator;
    Defaulted<double> clip_norm;
    Defaulted<Index> warmup_steps;
    Defaulted<ScheduleName> schedule = Default{ScheduleName::constant};
    std::optional<Index> schedule_steps;
    ByName<double> task_weights, lr_for;
    Names freeze_variables;
    std::optional<YesNo> average_weights;
    std::optional<std::string> teacher, teacher_plugin;
  } training;

  struct Validation {
    std::optional<HoldoutSize> holdout;
    std::optional<std::string> holdout_by;
    std::optional<Index> eval_every;
    std::optional<Index> patience;
    std::optional<std::string> stop_on;
    std::optional<Index> fold;
    Defaulted<bool> no_refit;
    Defaulted<Index> ndcg_at = Default{10};
  } validation;

  struct Growth {
    Defaulted<Index> min_count, ttl_steps, max_keys;
    Defaulted<Eviction> eviction = Default{Eviction::least_recent};
    std::optional<Index> table_memory;  ///< in bytes
    Defaulted<Precision> row_precision = Default{Precision::float32};
  } growth;

  using Run = RunOptions;
  Run run;

  struct Search {
    Defaulted<bool> automatic;  ///< the setting called `auto`
    Defaulted<double> effort = Default{1.0};
  } search;

  bool stops_early() const { return !training.epochs && !training.steps; }
};

}  // namespace shardgrad::ctr
