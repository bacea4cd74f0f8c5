// A request to the server: its target, a line break, and its body. scripts/fuzz.sh trains the models.

#include "fuzzing.h"
#include "shardgrad/apps/serve/router.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::detail {

void fuzz(std::string_view bytes) {
  static serve::ModelSlots models;
  static serve::Router router(models, {.body_bytes = 1 << 16, .rows = 20});
  for (const char* name : {"clicks", "lists", "sparse"})
    models.try_emplace(name, std::string("models/") + name, std::vector<std::string>());

  const std::string_view target = bytes.substr(0, bytes.find('\n'));
  const std::string body(bytes.substr(target.size()));
  serve::HttpRequest request{body.empty() ? "GET" : "POST", std::string(target), body};
  const serve::HttpResponse response = router.answer(request);
  if (std::string_view(response.content_type) != "application/json") return;
  const Document answer = parse_json(response.body);
  require(answer.is_object(), "the answer is JSON");
  require(answer.contains("error") == (response.status != 200), "a failure says why");
  require(response.status < 500 || response.body.find("not finite") != std::string::npos, response.body);
  if (response.status != 200 || body.empty() || body.find_first_of("NI") != std::string::npos) return;
  const Document asked = parse_json(body);
  require(asked.is_object(), "only JSON is accepted");
  if (answer.contains("predictions"))
    require(answer["predictions"].size() == asked.at("instances").size(), "each instance has a score");
}

}  // namespace shardgrad::detail
