#include "shardgrad/apps/serve/router.h"

#include "shardgrad/apps/serve/answers.h"
#include "shardgrad/core/base/warning_scope.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::serve {

using namespace detail;

struct Router::Route {
  std::string_view method = "unknown";  // as the metrics call it
  bool is_post = false;
  const ModelSlots::value_type* model = nullptr;
  std::optional<std::string_view> version;
};

// /v1/models/NAME[/versions/NUMBER] and one of the endings.
Router::Route Router::route_of(std::string_view target) const {
  constexpr std::string_view kModels = "/v1/models/", kVersions = "/versions/";
  target = target.substr(0, target.find('?'));
  for (const std::string_view method : {"healthz", "metrics"}) {
    if (target.starts_with('/') && target.substr(1) == method) return {method};
  }
  if (!target.starts_with(kModels)) return {};
  const auto take_word = [&](std::string_view after) {
    const std::string_view word =
        target.substr(after.size(), target.find_first_of("/:%", after.size()) - after.size());
    target.remove_prefix(after.size() + word.size());
    return word;
  };
  const auto model = models_.find(take_word(kModels));
  if (model == models_.end()) return {};
  Route route{.model = &*model};
  if (target.starts_with(kVersions)) route.version = take_word(kVersions);
  if (target.empty()) route.method = "status";
  if (target == "/metadata") route.method = "metadata";
  for (const std::string_view method : {"predict", "recommend", "explain"}) {
    if (target.ends_with(method) &&
        is_one_of(target.substr(0, target.size() - method.size()), {":", "%3A"})) {
      route.method = method;
      route.is_post = true;
    }
  }
  return route;
}

HttpResponse Router::follow(const Route& route, HttpRequest& request) {
  if (request.refusal) throw *request.refusal;
  if (route.method == "unknown") {
    std::vector<std::string> names;
    for (const auto& [name, slot] : models_) names.push_back(name);
    throw HttpError(404, fmt::format("there is nothing at {}. Ask for /v1/models/NAME, with /metadata, "
                                     ":predict, :explain or :recommend; the models are {}",
                                     quote(request.target), joined(names, ", ")));
  }
  if (route.is_post ? request.method != "POST" : request.method != "GET" && request.method != "HEAD")
    throw HttpError(405, fmt::format("{} takes {}", route.method, route.is_post ? "POST" : "GET"));
  if (route.method == "metrics")
    return {200, metrics_.text(models_), "text/plain; version=0.0.4; charset=utf-8"};
  if (route.method == "healthz") {
    for (const auto& [name, slot] : models_) {
      if (slot.current()->is_damaged)
        throw HttpError(503, fmt::format("the files of model {} are damaged", name));
    }
    return {200, R"({"status":"ok"})"};
  }

  const auto& [name, slot] = *route.model;
  const std::shared_ptr<ServedModel> model = slot.current();
  if (route.version && *route.version != std::to_string(model->version))
    throw HttpError(404, fmt::format("model {} has only version {}", name, model->version));
  if (route.method == "status") return {200, status_of(*model, slot.is_behind())};
  if (route.method == "metadata") return {200, metadata_of(*model, name)};
  if (route.method == "predict") return {200, predict(*model, request.body, limits_)};
  if (route.method == "explain") return {200, explain(*model, request.body, limits_)};
  return {200, recommend(*model, request.body, limits_, models_)};
}

HttpResponse Router::answer(HttpRequest& request) {
  const WarningScope unlogged([](std::string_view /*warning*/) {});
  const auto failure = [](unsigned status, const char* message) {
    return HttpResponse{status, readable({{"error", message}})};
  };
  const Route route = route_of(request.target);
  HttpResponse response;
  try {
    response = follow(route, request);
  } catch (const HttpError& error) {
    response = failure(error.status, error.what());
  } catch (const DamagedCheckpoint&) {
    response = failure(503, "the model's files have been overwritten or damaged; see the server's log");
  } catch (const InputError& error) {
    response = failure(400, error.what());
  } catch (const OutOfMemory&) {
    response = failure(503, "the server is out of memory");
  } catch (const std::bad_alloc&) {
    response = failure(503, "the server is out of memory");
  } catch (const std::exception& error) {
    response = failure(500, error.what());
  }
  metrics_.count(route.model != nullptr ? std::string_view(route.model->first) : "", route.method,
                 response.status,
                 std::chrono::duration<double>(std::chrono::steady_clock::now() - request.begun).count());
  return response;
}

}  // namespace shardgrad::serve
