// `--auto`, and the choice between it and a single run.

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/blueprint.h"
#include "shardgrad/apps/ctr/network/reference_rows.h"
#include "shardgrad/apps/ctr/search/tournament.h"
#include "shardgrad/apps/ctr/train/fit.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/ctr/train/run_data.h"
#include "shardgrad/apps/ctr/train/training_feed.h"
#include "shardgrad/apps/ctr/train/validation.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/run_folder.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::ctr::detail {
namespace {

void check_search(const TrainConfig& config) {
  if (config.run.continue_from || config.run.warm_start)
    refuse("`auto` starts from nothing, so it goes with neither `continue_from` nor `warm_start`");

  if (config.run.pause_after) refuse("`auto` does not go with `pause_after`");
  if (config.validation.holdout == 0)
    refuse("`auto` chooses by held-out rows, so it does not go with `holdout 0`");
}

// Takes over the settings of the search that is resumed, and returns in words how they have changed.
std::vector<std::string> take_up_search(RunSettings& settings, Record saved) {
  std::vector<std::string> changes = settings.inherit(saved, Inheritance::restart);
  Record now = settings.record_of_given(ModelKind::blend);
  for (const std::string length : {"epochs", "steps"}) {
    if (now.settings[length] == saved.settings[length]) continue;
    if (!settings.config.run.accept_changes)
      refuse("{} differs from the search to be resumed; pass `accept_changes` to search anew",
             setting(length));
    changes.push_back(length);
  }
  return changes;
}

// The members' variables in one store, with the settings that they all share.
Network assemble(const ModelRegistry& models, const ModelCard& card, const Trials& trials,
                 RunSettings& settings, const Communicator& world) {
  const std::string first = trials.model_of(card.members.front().trial);
  settings.inherit(read_record(Checkpoint(first, world), first), Inheritance::prediction);
  MemoryBudget memory(world, nullptr);
  Network network(build_with_limits({models, settings.config, card, world, memory}, {}));
  for (std::size_t m = 0; m < card.members.size(); ++m) {
    const Checkpoint member(trials.model_of(card.members[m].trial), world);
    if (!settings.config.growth.table_memory)
      world.together([&] { memory.add_saved_rows(member, *settings.config.growth.row_precision); });
    member.restore(network.store(),
                   {.only = {"*"},
                    .rename = [m](const std::string& name) { return fmt::format("members/{}/{}", m, name); },
                    .training_state = false,
                    .except = {SideTables::kVariables}});
  }
  SideTables::load(Checkpoint(first, world), world).put_into(network.store());
  return network;
}

// From the statistics that the default model would get: their best pairs, and on small data all crosses of up
// to three of their first fields, of which each may say too little to be chosen alone.
Leads find_leads(const TrainConfig& given, const RowSample& sample, const DataSchema& schema,
                 const Communicator& world) {
  constexpr std::size_t kMostCrosses = 3, kMostFields = 8;
  constexpr Index kMostRows = 300'000;
  RunSettings settings({.data = given.data, .training = given.training, .validation = given.validation},
                       nullptr);
  const auto all_rows = [](Index /*row*/) { return true; };
  std::optional<Slicer> slicer;
  world.together([&] { slicer.emplace(sample, schema, settings.config, all_rows, false); });
  choose_statistics(settings, sample, schema, 1, slicer.value(), all_rows, world);
  const Features features(schema, VariableStore(world));
  const auto can_be_crossed = [&](const std::string& part) {
    const std::optional<Field> field = features.find_field(part);
    return field && features.can_be_crossed(*field);
  };
  Leads leads;
  std::vector<std::string> fields;
  for (const std::string& name : statistics_of(settings.config)) {
    const std::vector<std::string> parts = split(name, ':');
    if (!std::ranges::all_of(parts, can_be_crossed)) continue;
    if (parts.size() == 2 && leads.crosses.size() < kMostCrosses && !given.model.cross.is_set())
      leads.crosses.push_back(name);
    for (const std::string& part : parts) {
      if (fields.size() < kMostFields && !has_name(fields, part)) fields.push_back(part);
    }
  }
  if (sample.source().size() > kMostRows || *given.growth.max_keys > 0 ||
      *given.model.tables == TableKind::sharded)
    return leads;
  for (const std::string& field : fields) {
    for (const std::string& cross : std::vector(leads.statistics)) {
      if (std::ranges::count(cross, ':') < 2) leads.statistics.push_back(cross + ":" + field);
    }
    leads.statistics.push_back(field);
  }
  return leads;
}

Summary search_in(const ModelRegistry& models, RunFolder& folder, RunSettings& settings,
                  const TrainingData& data, Observer& observer, const WarningLog& warnings,
                  const Communicator& world) {
  const TrainConfig& config = settings.config;
  const std::optional<Record> saved =
      config.run.resume ? read_start(folder.paths(), settings, world) : std::nullopt;
  if (saved && saved->kind != ModelKind::blend)
    refuse("the run in {} is no search, and cannot become one; choose another `out`", config.run.out);
  std::vector<std::string> changes = saved ? take_up_search(settings, *saved) : std::vector<std::string>();
  settings.set_defaults();
  const Dataset train = data.train ? data.train : Dataset::files(*config.data.train);
  const Dataset eval = data.eval ? data.eval : Dataset::files(*config.data.eval);
  if (!train) refuse("`train` is needed: the data to learn from");
  check_search(config);
  check_combinations(config, true);

  const ColumnOptions columns = column_options(config, models.targets(), nullptr);
  const std::shared_ptr<const Source> log = open_data(train, columns.hints(), config, world);
  ModelCard first_look;
  infer_joined_schema(log, columns, config, first_look, world);
  const std::shared_ptr<const Source> source = first_look.join(log, world);
  if (const auto change =
          saved && !saved->data.empty() ? saved->data_change("train", source.get()) : std::nullopt) {
    if (!config.run.accept_changes)
      refuse("{}; resume on the same data, or pass `accept_changes` to search anew", *change);
    changes.emplace_back("train data");
  }
  std::optional<RowSample> sample;
  TrainConfig searched = config;
  if (!models.is_built_in()) searched.model.architecture = Architecture(models.program().c_str());
  world.together([&] {
    unless_set(searched.validation.holdout_by,
               usual_holdout_by(config.validation, sample.emplace(*source), first_look.schema));
  });
  // A bad row of `eval` is found before the search, and not after it.
  std::shared_ptr<const Source> eval_source;
  std::optional<Validation> report;
  if (eval) {
    first_look.profile = profile_of(*sample, first_look.schema, config.data, nullptr, world);
    eval_source = open_eval_data(eval, first_look, config, world);
    report.emplace(*eval_source, first_look.schema, config.data, world);
  }

  const RunPaths home{folder.working_folder()};
  // Trials with other settings or data are of no use.
  world.on_first_rank([&] {
    if (!changes.empty() && std::filesystem::exists(home.trials()))
      discard_folder(home.trials(), is_run_file);
  });
  Record start = settings.record_of_given(ModelKind::blend);
  start.data["train"] = DataFingerprint::of(*source);
  folder.record_start(start);
  folder.mark_unfinished(settings.given_to_toml());

  Trials trials(models, home, train.opened_as(log), *sample, first_look.schema, saved.has_value(), observer,
                world);
  const auto require_no_warning = [&] {
    if (config.run.strict) warnings.refuse_any(world);
  };
  SearchResult result = run_tournament(
      searched, *source, takes_newest(searched.validation.holdout_by.value(), first_look.schema),
      models.is_built_in() ? find_leads(searched, *sample, first_look.schema, world) : Leads(), trials,
      observer, require_no_warning, world);
  world.together([&] { source->confirm_reads(); });
  RunSettings shared({.growth = {.table_memory = config.growth.table_memory}}, models.own_settings());
  Network blend = assemble(models, result.card, trials, shared, world);

  const Trial& total = trials.total();
  Summary summary{.finished = true,
                  .steps = total.steps,
                  .last_step = total.steps,
                  .examples = total.examples,
                  .skipped_rows = total.skipped_rows + (report ? report->skipped_rows() : 0),
                  .train_seconds = total.seconds};
  const Network::OutputInfo& label = blend.outputs()[blend.label_output()];
  if (blend.has_own_loss() && label.task == Task::ranking) result.held_out.constant_loss = 0;
  summary.evaluation = {{label.name, label.task, result.held_out}};
  if (report) summary.evaluation = report->of(blend);
  warn_if_no_better_than_constant(summary.evaluation);
  require_no_warning();
  summary.changes = changes;
  summary.warnings = warnings.of_all_ranks(world);
  summary.growth.keys = blend.features().table_counts().keys;
  summary.model_digest = blend.store().digest();
  summary.search = result.report;
  summary.provenance = {program_hash(settings.owner()), {{"train", start.data["train"].in_short()}}};
  if (eval_source) summary.provenance.data["eval"] = DataFingerprint::of(*eval_source).in_short();
  result.card.linear_tables = blend.features().linear_tables;
  Record model = shared.record(ModelKind::blend);
  model.model = result.card.to_document();
  model.reference_rows = reference_rows_of(*source, blend);
  folder.finish(blend.store(), model, to_json(summary));
  return summary;
}

// A collective: whether these settings ask for a search, or to resume one.
bool is_search(const ModelRegistry& models, const TrainConfig& config, const Communicator& world) {
  if (*config.search.automatic) return true;
  if (!config.run.resume || config.run.out.empty()) return false;
  // A search has no checkpoints of its own, and so keeps its start record.
  const RunPaths run{config.run.out};
  return world.max(std::ssize(run.checkpoint_steps())) == 0 &&
         read_start(run, RunSettings({}, models.own_settings()), world).value_or(Record()).kind ==
             ModelKind::blend;
}

Summary search(const ModelRegistry& models, TrainConfig config, TrainingData data, Observer& observer,
               const Communicator& world) {
  settle_paths(config, data);
  RunSettings settings(std::move(config), models.own_settings());
  CallScope scope(observer, settings.config.run.threads);
  try {
    RunFolder folder(settings.config.run.out, settings.config.run.resume, world);
    return search_in(models, folder, settings, data, observer, scope.warnings(), world);
  } catch (const Stopped&) {
    return {};
  }
}

}  // namespace

Summary train_or_search(const ModelRegistry& models, const TrainConfig& config, const TrainingData& data,
                        Observer& observer, const Communicator& world) {
  return is_search(models, config, world) ? search(models, config, data, observer, world)
                                          : train_with(models, config, data, observer, world);
}

}  // namespace shardgrad::ctr::detail

shardgrad::ctr::Summary shardgrad::ctr::train(const TrainConfig& config, const TrainingData& data,
                                              Observer& observer, const Communicator& world) {
  const Defaulted<Architecture>& model = config.model.architecture;
  detail::ModelRegistry models;
  world.together([&] {
    models = detail::ModelRegistry::of_settings(config.run.plugin,
                                                model.is_set() ? std::optional(model->name) : std::nullopt);
  });
  return detail::train_or_search(models, config, data, observer, world);
}
