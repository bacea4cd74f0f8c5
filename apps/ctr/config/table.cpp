// The trainer's flags, with their help.

#include "shardgrad/apps/ctr/config/inheritance.h"

namespace shardgrad::ctr::detail {
namespace {

std::vector<std::string> rule_names() {
  return {"sgd", "momentum", "nesterov", "adagrad", "rowwise_adagrad", "adam", "adamw", "ftrl"};
}

}  // namespace

void LayoutFlags::add_to(FlagSet& flags) {
  flags.add("format", &format, "detected unless given")
      .one_of({"csv", "criteo", "libsvm", "libffm"})
      .no_default();
  flags.add("separator", &separator, "between cells: one character, or tab; detected unless given")
      .no_default();
  flags.add("header", &header, "whether the first line names the columns; detected unless given")
      .one_of({"yes", "no"})
      .no_default();
}

TrainFlags::TrainFlags(const ModelType& type) {
  add_data_flags();
  add_training_flags();
  add_run_flags();
  add_model_flags(type);
}

void TrainFlags::add_data_flags() {
  set_.section("Data", Lifetime::process);
  set_.add("train", &train, "files, folders or patterns; may be gzip or zstd").many();
  set_.add("eval", &eval, "the same, to validate and report on").many();
  set_.add("skip-bad-rows", &skip_bad_rows, "skip and report up to this many bad rows").range(0);
  set_.add("group-by", &group_by, "also report the AUC within the groups of this column").no_default();
  set_.section("Data", Lifetime::run);
  layout.add_to(set_);
  set_.section("Columns", Lifetime::model);
  set_.add("label", &label, "by default the column called label, click, clicked, target or y").no_default();
  set_.add("positive", &positive, "these labels are positive, and all others negative").no_default();
  set_.add("label-threshold", &label_threshold, "labels of at least this are positive").no_default();
  set_.add("task", &task, "what the label is").one_of({"binary", "regression"});
  set_.add("weight", &weight, "a column of example weights").no_default();
  set_.add("numeric", &numeric, "columns of amounts").no_default();
  set_.add("categorical", &categorical, "columns of ids or categories").no_default();
  set_.add("ignore", &ignore, "columns to leave out").no_default();
  set_.add("multi", &multi, "COLUMN=SEPARATOR: a column of lists").many();
}

void TrainFlags::add_model_flags(const ModelType& type) {
  set_.section("Model", Lifetime::model);
  set_.add("dim", &network.dim, "width of an embedding").range(1, 65536);
  set_.add("hidden", &network.hidden, "widths of the tower").range(1, 65536);
  set_.add("numeric-encoding", &numeric_encoding, "amounts as dense inputs, as quantile ids, or as both")
      .one_of({"log", "buckets", "both"});
  set_.add("cross", &cross, "feature crosses, each as FIELD:FIELD").no_default();
  set_.add("tables", &tables, "hash tables, or ids hashed into --rows rows").one_of({"dynamic", "sharded"});
  set_.add("rows", &rows, "rows of a sharded table; by default from the data's size").range(1).no_default();
  set_.add("init-embedding", &init_embedding, "FIELD=FILE: pretrained vectors of any width").many();
  set_.add("embedding-tokens", &embedding_tokens, "FIELD=FILE: the tokens of a bare matrix, one a line")
      .many();
  set_.add("freeze", &freeze, "fields whose pretrained vectors stay as they are").no_default();
  set_.section("Model", Lifetime::run);
  set_.add("dropout", &network.dropout, "share of the tower's units to drop").range(0, 0.99);
  Flags own(set_.list());
  type.add_flags(own);
}

void TrainFlags::add_training_flags() {
  set_.section("Training", Lifetime::process);
  set_.add("epochs", &epochs, "train exactly this many passes, and keep the last model")
      .range(0)
      .no_default();
  set_.add("steps", &steps, "the same in batches; with neither, train until validation stops improving")
      .range(0)
      .no_default();
  set_.section("Training", Lifetime::run);
  set_.add("batch-size", &batch_size, "over all ranks; by default from the data's size")
      .range(1, 1 << 24)
      .no_default();
  set_.add("block-size", &block_size,
           "examples that one thread takes at a time; by default from the batch size")
      .range(1, 1 << 24)
      .no_default();
  set_.add("seed", &seed, "for initial values, shuffling and dropout");
  set_.add("no-shuffle", &no_shuffle, "take the rows in file order");
  set_.add("optimizer", &optimizer,
           "the update rule; by default adagrad for tables and adam for other weights")
      .one_of(rule_names())
      .no_default();
  set_.add("lr", &lr, "learning rate; by default one that suits the rule").range(0).no_default();
  set_.add("dense-optimizer", &dense_optimizer, "another rule for the weights outside the tables")
      .one_of(rule_names())
      .no_default();
  set_.add("dense-lr", &dense_lr, "another rate for them").range(0).no_default();
  set_.add("l2", &l2, "L2 weight on the table rows that a step touches").range(0).no_default();
  set_.add("dense-l2", &dense_l2, "L2 weight on the other weights").range(0);
  set_.add("l1", &l1, "L1 weight of ftrl").range(0);
  set_.add("momentum", &momentum, "of momentum and nesterov").range(0, 1);
  set_.add("weight-decay", &weight_decay, "of adamw").range(0);
  set_.add("initial-accumulator", &initial_accumulator,
           "of adagrad, rowwise_adagrad and ftrl; by default from the batch size")
      .range(0)
      .no_default();
  set_.add("dense-initial-accumulator", &dense_initial_accumulator,
           "another for the weights outside the tables")
      .range(0)
      .no_default();
  set_.add("clip-norm", &clip_norm, "limit on the gradient's norm; 0 for none").range(0);
  set_.add("warmup-steps", &warmup_steps, "steps over which the rate rises to its full value").range(0);
  set_.add("schedule", &schedule, "of the rate after that; step halves it every --schedule-steps")
      .one_of({"constant", "cosine", "step"});
  set_.add("schedule-steps", &schedule_steps, "by default the run's length for cosine, and an epoch for step")
      .range(1)
      .no_default();

  set_.section("Validation", Lifetime::run);
  set_.add("holdout", &holdout, "share of the training rows to validate on instead")
      .range(0, 0.99)
      .no_default();
  set_.add("holdout-by", &holdout_by, "which rows").one_of({"random", "tail"});
  set_.add("eval-every", &eval_every,
           "steps between validations; with --epochs or --steps, by default only at the end")
      .range(1)
      .no_default();
  set_.add("patience", &patience, "validations without improvement before stopping").range(1);

  set_.section("Table growth", Lifetime::run);
  set_.add("min-count", &min_count, "give an id a row only once it has been seen this often").range(0, 255);
  set_.add("ttl-steps", &ttl_steps, "drop rows unused for this many steps; 0 for never").range(0);
  set_.add("max-keys", &max_keys, "most rows in all tables together; 0 for no limit").range(0);
  set_.add("eviction", &eviction, "which rows go at --max-keys").one_of({"least_recent", "least_frequent"});
  set_.section("Table growth", Lifetime::process);
  set_.add("table-memory", &table_memory,
           "such as 8G: memory for rows on each rank; the others go to $TMPDIR")
      .no_default();
}

void TrainFlags::add_run_flags() {
  set_.section("Run", Lifetime::call);
  set_.add("out", &out, "the run folder; without it nothing is saved").no_default();
  set_.add("resume", &resume, "go on from the newest sound checkpoint in --out, or start if there is none");
  set_.add("config", &config, "a TOML file with any of these flags; the command line wins").no_default();
  set_.add("threads", &threads, "for each rank; by default its share of the cores")
      .range(1, 1024)
      .no_default();
  set_.add("partitions", &partitions, "shards of a sharded table; by default one for each rank")
      .range(1, 1 << 20)
      .no_default();
  set_.add("json", &json, "print the summary as JSON");
  set_.add("profile", &profile, "report the time of each phase, and bytes and messages a step");
  set_.section("Run", Lifetime::start);
  set_.add("continue-from", &continue_from, "take over all of another run's state and settings, for new data")
      .no_default();
  set_.add("warm-start", &warm_start, "start from another run's weights").no_default();
  set_.add("warm-start-only", &warm_start_only, "only the variables that match these patterns").no_default();
  set_.section("Run", Lifetime::process);
  set_.add("checkpoint-every", &checkpoint_every, "in steps; by default about every ten minutes")
      .range(1)
      .no_default();
  set_.add("keep", &keep, "checkpoints to keep, beside the best").range(1);
  set_.add("log-every", &log_every, "steps between lines of metrics.jsonl; by default from the data's size")
      .range(1)
      .no_default();
}

}  // namespace shardgrad::ctr::detail
