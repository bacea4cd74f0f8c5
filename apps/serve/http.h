#pragma once

// HTTP/1.1, with no knowledge of models.

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "shardgrad/apps/serve/limits.h"
#include "shardgrad/core/error.h"

namespace shardgrad::serve {

/// A reason to answer with another status than 200.
class HttpError : public Error {
 public:
  HttpError(unsigned code, const std::string& message) : Error(message), status(code) {}

  unsigned status;
};

struct HttpRequest {
  std::string method, target, body;
  std::optional<HttpError> refusal;  ///< if it could not be read, or is beyond a limit
  std::chrono::steady_clock::time_point begun = std::chrono::steady_clock::now();
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  const char* content_type = "application/json";
};

/// Its threads take turns at all connections, and call the handler, which must not throw.
class HttpServer {
 public:
  using Handler = std::function<HttpResponse(HttpRequest&)>;

  /// Port 0 takes a free one.
  HttpServer(const std::string& host, int port, int threads, const Limits& limits, Handler handler);
  /// Takes no more connections, and waits for the requests that have begun.
  ~HttpServer();

  std::string url() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace shardgrad::serve
