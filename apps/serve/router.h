#pragma once

#include "shardgrad/apps/serve/http.h"
#include "shardgrad/apps/serve/metrics.h"

namespace shardgrad::serve {

/// Answers a request by its path, and turns every failure into a status and JSON. Threads may share it.
class Router {
 public:
  /// The models must outlive it.
  Router(const ModelSlots& models, const Limits& limits) : models_(models), limits_(limits) {}

  HttpResponse answer(HttpRequest& request);

 private:
  struct Route;

  Route route_of(std::string_view target) const;
  HttpResponse follow(const Route& route, HttpRequest& request);

  const ModelSlots& models_;
  Limits limits_;
  Metrics metrics_;
};

}  // namespace shardgrad::serve
