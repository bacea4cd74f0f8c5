#include "shardgrad/apps/ctr/network/saved_model.h"

#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/blueprint.h"
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/fork.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::ctr::detail {
namespace {

std::vector<float> scores_of(const RowScan& input, Network& network, UnknownIds* unknown) {
  std::vector<float> scores;
  BadRowCount none_allowed;
  input.run(
      network, none_allowed,
      [&](const Batch& /*batch*/, const BatchOutputs& outputs, bool /*is_last*/) {
        append_scores(network, outputs, scores);
      },
      unknown);
  return scores;
}

}  // namespace

// What one call works with.
struct Model::Scorer {
  Network network;
  // Planning how to read some columns takes longer than scoring a row, and most callers keep theirs.
  std::shared_ptr<RequestSource> rows;
  std::shared_ptr<const Source> joined;
  std::optional<RowScan> scan;
};

Model::Model(const std::filesystem::path& path, const Communicator& world, LoadOptions options)
    : Model(open_model(path, world), path, world, std::move(options)) {}

Model::Model(const Checkpoint& checkpoint, const std::filesystem::path& path, const Communicator& world,
             LoadOptions options)
    : path_(path), world_(world), models_(std::move(options.models)) {
  const bool is_mapped = checkpoint.can_be_mapped();
  if (is_mapped) options.table_memory.reset();
  if (!options.plugins.empty()) {
    const std::string program = ModelCard::of(read_record(checkpoint, path), path).program;
    if (!program.empty())
      world.together([&] { models_ = ModelRegistry(plugin_for(program, options.plugins, Trainer::ctr)); });
  }
  RunSettings settings({.growth = {.table_memory = options.table_memory}}, models_.own_settings());
  const Record record = read_record(checkpoint, path, settings.own_flags());
  card_ = ModelCard::of(record, path);
  for (const SavedVariable& saved : checkpoint.variables()) variable_names_.push_back(saved.name);
  card_.joins = SideTables::load(checkpoint, world);
  if (!options.builds_network) {
    checkpoint_ = checkpoint;
    return;
  }
  card_.require_built_by(models_, path);
  settings.inherit(record, Inheritance::prediction);
  config_ = settings.config;
  MemoryBudget memory(world, nullptr);
  if (!options.table_memory && !is_mapped)
    world.together([&] { memory.add_saved_rows(checkpoint, *config_.growth.row_precision); });
  network_.emplace(build_with_limits({models_, config_, card_, world, memory, {}, true}, {}));
  card_.warn_if_edited(network_->fingerprint(), path);
  checkpoint.restore(network_->store(),
                     {.training_state = false, .except = {SideTables::kVariables}, .mapped = true});
}

Model::~Model() = default;

ModelRegistry registry_for(const std::string& path, const ModelRegistry& own, const Communicator& world) {
  return ModelCard::of(read_record(open_model(path, world), path), path).program.empty() ? ModelRegistry()
                                                                                         : own.another();
}

std::vector<std::string> Model::outputs() const { return network_.value().score_names(); }

AnyVariable Model::variable(const std::string& name) const {
  return network_ ? network_->store().get(name) : checkpoint_->load(VariableStore(world_), name);
}

Model::Opened Model::open(const Dataset& data, ReadHints hints, const std::vector<std::string>& expected,
                          const std::vector<Join>& newer) const {
  hints.refuses_misquotes = true;
  SideTables joins = card_.joins;
  joins.update(newer, card_.schema.hints(), world_);
  const std::shared_ptr<const Source> unjoined = data.open(world_, hints),
                                      source = joins.join(unjoined, &card_.schema, world_);
  const std::vector<std::string> notes = joins.report_on(*source, world_);
  world_.together([&] {
    if (hints.needs_labels) warn_of_one_class(*source, card_.schema);
    card_.check_input(*source, expected);
  });
  return {source, notes, unjoined};
}

// A scorer whose work throws is dropped.
void Model::with_scorer(const std::function<void(Scorer&)>& work) const {
  std::unique_ptr<Scorer> scorer;
  {
    const NoForkScope no_fork;
    const std::scoped_lock lock(mutex_);
    if (!idle_scorers_.empty()) {
      scorer = std::move(idle_scorers_.back());
      idle_scorers_.pop_back();
    }
  }
  if (!scorer) scorer = std::make_unique<Scorer>(own_network());
  work(*scorer);
  const NoForkScope no_fork;
  const std::scoped_lock lock(mutex_);
  idle_scorers_.push_back(std::move(scorer));
}

void Model::with_network(const std::function<void(Network&)>& work) const {
  with_scorer([&](Scorer& scorer) { work(scorer.network); });
}

std::vector<float> Model::score(const RequestRows& rows, UnknownIds* unknown) const {
  std::vector<float> scores;
  with_scorer([&](Scorer& scorer) {
    if (!scorer.scan || !scorer.rows->show(rows)) {
      scorer.scan.reset();
      scorer.rows = std::make_shared<RequestSource>(rows, "the input");
      scorer.joined = card_.join(scorer.rows, world_);
      scorer.scan.emplace(*scorer.joined, card_.schema, EncoderOptions{.labels = Labels::optional});
    }
    scores = scores_of(*scorer.scan, scorer.network, unknown);
  });
  return scores;
}

std::vector<float> Model::score_lines(const std::vector<std::string>& lines, UnknownIds* unknown) const {
  const DataSchema& schema = card_.schema;
  if (!is_sparse(schema.format))
    fail<InputError>("the model was trained on {}, so give it cells by column",
                     shardgrad::detail::to_string(schema.format));
  return score(LineSource(lines, schema.hints(Labels::optional), "the input"), unknown);
}

std::vector<float> Model::score(const LineSource& lines, UnknownIds* unknown) const {
  std::vector<float> scores;
  with_network([&](Network& network) {
    scores = scores_of(RowScan(lines, card_.schema, {.labels = Labels::optional}), network, unknown);
  });
  return scores;
}

}  // namespace shardgrad::ctr::detail
