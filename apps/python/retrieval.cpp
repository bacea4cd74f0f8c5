// Training on a log, and recommending.

#include <unordered_map>

#include "shardgrad/apps/python/bridge.h"
#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/rank/comparison.h"
#include "shardgrad/apps/retrieval/train/train.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/run_paths.h"

namespace shardgrad::python {
namespace {

retrieval::RecommendConfig recommend_config(const Keywords& values) {
  return config_from<retrieval::RecommendConfig>([](auto& config) { return retrieval::settings_of(config); },
                                                 values);
}

retrieval::TrainConfig retrieval_config(const Keywords& values, const std::optional<std::string>& file) {
  return config_from(
      [](auto& config) { return retrieval::settings_of(config); }, values, file,
      retrieval::config_for({}, peek(values, file, "plugin"), peek(values, file, "model"), {}));
}

// Nothing if the run was stopped.
std::optional<std::string> train_retrieval(const py::function& type_of_column, const Keywords& values,
                                           const std::optional<std::string>& config_file, const Dataset& data,
                                           const Dataset& eval, bool is_temporary, py::handle target) {
  Listener listener(target);
  retrieval::Summary summary;
  const auto item_type =
      type_of_column(to_text(*retrieval_config(values, config_file).columns.item)).cast<std::string>();
  call_library(Ranks::all, listener, [&](const Communicator& world) {
    require_same_settings(values, world);
    auto config = retrieval_config(values, config_file);
    config.run.is_temporary = is_temporary;
    summary = retrieval::train(config, {data, eval, item_type}, listener, world);
  });
  return summary.run.finished ? std::optional(retrieval::to_json(summary)) : std::nullopt;
}

// A column of texts, of which each distinct one becomes one Python object.
class TokenColumn {
 public:
  void add(std::string_view token) { tokens_.push_back(&*distinct_.try_emplace(std::string(token)).first); }

  py::list to_list() {
    py::list all;
    for (auto* entry : tokens_) {
      if (!entry->second) entry->second = to_text(entry->first);
      all.append(entry->second);
    }
    return all;
  }

 private:
  std::unordered_map<std::string, py::object> distinct_;
  std::vector<std::pair<const std::string, py::object>*> tokens_;
};

class LoadedRecommender {
 public:
  LoadedRecommender(const std::string& path, const std::vector<std::string>& plugins, bool is_spread,
                    py::handle target)
      : ranks_(is_spread ? Ranks::all : Ranks::this_one) {
    call({}, target, [&](const Communicator& world) {
      folder_ = world.broadcast(detail::model_in(path));
      model_.emplace(folder_, world, plugins);
    });
  }

  py::str folder() const { return to_text(folder_); }

  // The names of the columns of users and items, and the type that the items had, if that is known.
  py::tuple columns() const {
    const retrieval::TrainConfig::Columns& names = model_.value().trained().columns;
    return py::make_tuple(to_text(*names.user), to_text(*names.item), model_->card().item_type);
  }

  // Whether the users' and the items' texts were numbers.
  std::pair<bool, bool> are_numbers() const {
    const retrieval::ModelCard& card = model_.value().card();
    return {card.user_spelling == detail::Spelling::number, card.item_spelling == detail::Spelling::number};
  }

  // The subjects, their items, ranks, scores and sources, and how many subjects are unknown.
  py::tuple lists(bool of_items, const Dataset& data, const Dataset& allowed, const Dataset& exclude,
                  const Dataset& candidates, const Keywords& values, py::handle target) {
    const retrieval::ListRequest request{data, allowed, exclude, candidates};
    const auto config = recommend_config(values);
    TokenColumn subjects, items, sources;
    std::vector<Index> ranks;
    std::vector<float> scores;
    const auto add = [&](const retrieval::ListEntry& entry) {
      subjects.add(entry.subject);
      items.add(entry.item);
      ranks.push_back(entry.rank);
      scores.push_back(entry.score);
      sources.add(entry.source);
    };
    retrieval::Coverage done;
    call(config, target, [&](const Communicator& /*world*/) {
      done = of_items ? model_->similar(config, request, add) : model_->recommend(config, request, add);
    });
    return py::make_tuple(subjects.to_list(), items.to_list(), ranks, to_buffer(scores), sources.to_list(),
                          done.unknown);
  }

  std::string evaluate(const Dataset& later, const Keywords& values, py::handle target) {
    const auto config = recommend_config(values);
    std::string json;
    call(config, target, [&](const Communicator& /*world*/) {
      json = detail::readable(json_of(model_->evaluate(config, later)));
    });
    return json;
  }

  std::string compare_with(LoadedRecommender& newer, const Dataset& later, const Keywords& values,
                           py::handle target) {
    if (newer.ranks_ != ranks_)
      fail<InputError>("one of the models is spread over the ranks, and the other is not");
    const auto config = recommend_config(values);
    std::string json;
    call(config, target, [&](const Communicator& /*world*/) {
      json =
          detail::readable(json_of(retrieval::compare(model_.value(), newer.model_.value(), config, later)));
    });
    return json;
  }

  py::tuple vectors(bool of_items, const Dataset& data, const Keywords& values, py::handle target) {
    const auto config = recommend_config(values);
    TokenColumn tokens;
    std::vector<float> matrix;
    Index width = 0;
    const retrieval::VectorSink sink{[&](Index count, Index dim) {
                                       width = dim;
                                       matrix.reserve(count * dim);
                                     },
                                     [&](std::string_view token, std::span<const float> vector) {
                                       tokens.add(token);
                                       matrix.insert(matrix.end(), vector.begin(), vector.end());
                                     }};
    call(config, target, [&](const Communicator& /*world*/) {
      of_items ? model_->item_vectors(config, data, sink) : model_->user_vectors(config, data, sink);
    });
    return py::make_tuple(tokens.to_list(), to_buffer(matrix), width);
  }

 private:
  void call(const retrieval::RecommendConfig& config, py::handle target,
            const std::function<void(const Communicator&)>& work) const {
    Listener listener(target);
    call_library(ranks_, listener, [&](const Communicator& world) {
      detail::CallScope scope(listener, config.threads);
      work(world);
      if (config.strict) scope.warnings().refuse_any(world);
    });
  }

  Ranks ranks_;
  std::string folder_;
  std::optional<retrieval::Recommender> model_;
};

}  // namespace

void bind_retrieval(py::module_& module) {
  module.def("retrieval_settings", [](const Keywords& values, const std::optional<std::string>& file) {
    retrieval::TrainConfig config =
        retrieval::config_for({}, peek(values, file, "plugin"), peek(values, file, "model"), {});
    return describe(retrieval::settings_of(config));
  });
  module.def("recommend_settings", [] {
    retrieval::RecommendConfig config;
    return describe(retrieval::settings_of(config));
  });
  module.def("retrieval_folder", [](const Keywords& values, const std::optional<std::string>& file) {
    return to_text(retrieval_config(values, file).run.out);
  });
  module.def("train_retrieval", train_retrieval);
  module.def("is_recommender", [](const std::string& path, py::handle target) {
    Listener listener(target);
    bool answer = false;
    call_library(Ranks::this_one, listener,
                 [&](const Communicator& alone) { answer = retrieval::is_recommender(path, alone); });
    return answer;
  });
  py::class_<LoadedRecommender>(module, "LoadedRecommender")
      .def(py::init<const std::string&, const std::vector<std::string>&, bool, py::handle>())
      .def("folder", &LoadedRecommender::folder)
      .def("columns", &LoadedRecommender::columns)
      .def("are_numbers", &LoadedRecommender::are_numbers)
      .def("evaluate", &LoadedRecommender::evaluate)
      .def("compare_with", &LoadedRecommender::compare_with)
      .def("lists", &LoadedRecommender::lists)
      .def("vectors", &LoadedRecommender::vectors);
}

}  // namespace shardgrad::python
