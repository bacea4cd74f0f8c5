#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/apps/serve/router.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::tool {
namespace {

using namespace detail;

void load_models(const std::vector<std::string>& pairs, const std::vector<std::string>& plugins,
                 serve::ModelSlots& models) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
  };
  for (const std::string& pair : pairs) {
    const std::string name = pair.substr(0, pair.find('='));
    if (name.empty() || name.size() + 1 >= pair.size() || !std::ranges::all_of(name, is_plain))
      fail<InputError>("{} is not NAME=PATH, with a name of letters, digits, '_', '-' and '.'", quote(pair));
    const auto [added, is_new] = models.try_emplace(name, pair.substr(name.size() + 1), plugins);
    if (!is_new) fail<InputError>("two models are called {}", quote(name));
    say(fmt::format("{}: serving version 1, digest {}", name, added->second.current()->digest));
  }
}

// Loading yields to requests, but must not starve under a full load.
void follow_models(serve::ModelSlots& models) {
  constexpr int kNiceness = 5;
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + kNiceness);
  const StopScope stoppable(stop_was_signalled);
  for (; !stop_was_signalled(); std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    for (auto& [name, slot] : models) {
      try {
        if (const std::optional<std::string> news = slot.follow()) say(printable(name + ": " + *news));
      } catch (const std::bad_alloc&) {
        continue;  // requests have taken it for now
      }
    }
  }
}

}  // namespace

int serve_models(const Call& call) {
  std::vector<std::string> pairs, plugins;
  std::string host = "127.0.0.1";
  int port = 8501, threads = thread_count();
  serve::Limits limits;
  cli::SettingTable flags;
  flags.add_positional("MODELS", &pairs, "each as NAME=PATH, to a run folder, its model/, or a link").many();
  flags.add("host", &host, "the address to listen on; there is no authentication");
  flags.add("port", &port, "0 takes a free one").range(0, 65535);
  flags.add("threads", &threads, "that answer requests; by default one for each core").range(1, 4096);
  add_plugin(flags, &plugins);
  flags.add("max-body", &limits.body_bytes, "the largest body of a request").in_bytes().range(1, 0x1p30);
  flags.add("max-rows", &limits.rows, "the most instances in a request, and the longest list").range(1, 1e6);
  flags.add("max-connections", &limits.connections, "open at once").range(1);
  flags
      .add("idle-seconds", &limits.idle_seconds,
           "for which a client may be silent, or may take to send a request")
      .range(0.01, 86'400);
  if (!call.read(flags)) return 0;

  set_thread_count(1);  // each request runs on the thread that has read it
  serve::ModelSlots models;
  load_models(pairs, plugins, models);
  set_setting_speller(nullptr);  // a client knows no flags
  serve::Router router(models, limits);
  catch_stop_signals();
  const serve::HttpServer server(host, port, threads, limits,
                                 std::bind_front(&serve::Router::answer, &router));
  say("listening on " + server.url());
  follow_models(models);
  return 0;
}

}  // namespace shardgrad::tool
