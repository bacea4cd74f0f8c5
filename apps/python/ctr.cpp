// Training, and what is done with a trained model. Results cross as JSON, which Python then takes apart.

#include "shardgrad/apps/ctr/analysis/analyses.h"
#include "shardgrad/apps/ctr/analysis/field_vectors.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/train/job.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/apps/python/bridge.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/run_paths.h"

namespace shardgrad::python {
namespace {

using namespace ctr::detail;

ModelRegistry models_for(const Keywords& values, const std::optional<std::string>& file) {
  return ModelRegistry::of_settings(peek(values, file, "plugin"), peek(values, file, "model"));
}

ctr::TrainConfig train_config(const ModelRegistry& models, const Keywords& values,
                              const std::optional<std::string>& file) {
  return config_from<ctr::TrainConfig>(
      [&](auto& config) { return settings_of(config, models.own_settings()); }, values, file);
}

// Nothing if the run was stopped.
std::optional<std::string> train(const Keywords& values, const std::optional<std::string>& config_file,
                                 const Dataset& data, const Dataset& eval, bool is_temporary,
                                 py::handle target) {
  Listener listener(target);
  ctr::Summary summary;
  call_library(Ranks::all, listener, [&](const Communicator& world) {
    require_same_settings(values, world);
    const ModelRegistry models = models_for(values, config_file);
    ctr::TrainConfig config = train_config(models, values, config_file);
    config.run.is_temporary = is_temporary;
    summary = train_or_search(models, config, {data, eval}, listener, world);
  });
  return summary.finished ? std::optional(to_json(summary)) : std::nullopt;
}

ctr::ScoreConfig score_config(const Keywords& values) {
  return config_from<ctr::ScoreConfig>([](auto& config) { return settings_of(config); }, values);
}

class LoadedModel {
 public:
  LoadedModel(const Keywords& values, bool is_spread, py::handle target)
      : ranks_(is_spread ? Ranks::all : Ranks::this_one) {
    const ctr::ScoreConfig config = score_config(values);
    call(config, target, [&](const Communicator& world, const WarningLog& /*warnings*/) {
      model_.emplace(world.broadcast(model_in(config.model)), world,
                     LoadOptions{.table_memory = config.table_memory, .plugins = config.plugin});
    });
  }

  py::str folder() const { return to_text(model_->path()); }

  py::list outputs() const {
    py::list names;
    for (const std::string& output : model_->outputs()) names.append(to_text(output));
    return names;
  }

  py::tuple score(const Dataset& data, const Keywords& values, py::handle target) {
    const ctr::ScoreConfig config = score_config(values);
    ctr::ScoreSummary summary;
    call(config, target, [&](const Communicator& /*world*/, const WarningLog& warnings) {
      summary = model_->score(data, config, {}, warnings);
    });
    return py::make_tuple(to_buffer(summary.scores), to_json(ctr::Summary{.evaluation = summary.evaluation}),
                          summary.unknown_ids.share());
  }

  std::string importance(const Dataset& data, Index seed, const Keywords& values, py::handle target) {
    const ctr::ScoreConfig config = score_config(values);
    Json result;
    call(config, target, [&](const Communicator& /*world*/, const WarningLog& /*warnings*/) {
      result = json_of(importance_on(*model_, data, config.layout, seed));
    });
    return readable(result);
  }

  std::string explain(const Dataset& data, std::optional<Index> row, const Dataset& background,
                      const Keywords& values, py::handle target) {
    const ctr::ScoreConfig config = score_config(values);
    Json result;
    call(config, target, [&](const Communicator& /*world*/, const WarningLog& /*warnings*/) {
      result = json_of(explanation_on(*model_, data, config.layout, row, background));
    });
    return readable(result);
  }

  std::string compare_with(LoadedModel& newer, const Dataset& data, const std::string& by,
                           const Keywords& values, py::handle target) {
    if (ranks_ != newer.ranks_) fail<InputError>("load both models with the same `spread`");
    const ctr::ScoreConfig config = score_config(values);
    Json result;
    call(config, target, [&](const Communicator& /*world*/, const WarningLog& /*warnings*/) {
      result = json_of(compare_on(*model_, *newer.model_, data, config.layout, by));
    });
    return readable(result);
  }

  py::tuple embeddings(const std::string& field, const Dataset& data, const std::string& column,
                       const Keywords& values, py::handle target) {
    const ctr::ScoreConfig config = score_config(values);
    FieldVectors found;
    call(config, target, [&](const Communicator& /*world*/, const WarningLog& /*warnings*/) {
      found = vectors_of_field(*model_, field, tokens_of_field(*model_, field, data, column, config.layout));
    });
    py::list tokens;
    for (const std::string& token : found.tokens) tokens.append(to_text(token));
    return py::make_tuple(tokens, to_buffer(found.values), found.width);
  }

 private:
  void call(const ctr::ScoreConfig& config, py::handle target,
            const std::function<void(const Communicator&, const WarningLog&)>& work) const {
    Listener listener(target);
    call_library(ranks_, listener, [&](const Communicator& world) {
      CallScope scope(listener, config.threads);
      work(world, scope.warnings());
    });
  }

  Ranks ranks_;
  std::optional<Model> model_;
};

}  // namespace

void bind_ctr(py::module_& module) {
  module.def("train_settings", [](const Keywords& values, const std::optional<std::string>& file) {
    ctr::TrainConfig config;
    return describe(settings_of(config, models_for(values, file).own_settings()));
  });
  module.def("score_settings", [] {
    ctr::ScoreConfig config;
    return describe(settings_of(config));
  });
  module.def("run_folder", [](const Keywords& values, const std::optional<std::string>& config_file) {
    return to_text(train_config(models_for(values, config_file), values, config_file).run.out);
  });
  module.def("train", train);
  py::class_<LoadedModel>(module, "LoadedModel")
      .def(py::init<const Keywords&, bool, py::handle>())
      .def("folder", &LoadedModel::folder)
      .def("outputs", &LoadedModel::outputs)
      .def("score", &LoadedModel::score)
      .def("importance", &LoadedModel::importance)
      .def("explain", &LoadedModel::explain)
      .def("compare_with", &LoadedModel::compare_with)
      .def("embeddings", &LoadedModel::embeddings);
}

}  // namespace shardgrad::python
