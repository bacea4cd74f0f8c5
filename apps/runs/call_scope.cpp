#include "shardgrad/apps/runs/call_scope.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {

void WarningLog::add(std::string_view message) {
  const std::string line = printable(message);
  if (!line.empty() && std::ranges::count(messages_, line) == 0) messages_.push_back(line);
}

std::vector<std::string> WarningLog::of_all_ranks(const Communicator& world) const {
  WarningLog all;
  for (const std::string& line : world.gather(messages_)) all.add(line);
  return split(world.broadcast(joined(all.messages_, "\n")), '\n');
}

void WarningLog::refuse_any(const Communicator& world) const {
  const std::vector<std::string> all = of_all_ranks(world);
  if (!all.empty())
    refuse("`strict` allows no warning, but there were {}. The first: {}", all.size(), all.front());
}

CallScope::CallScope(RunObserver& observer, std::optional<Index> threads)
    : warnings_([this, &observer](std::string_view message) {
        log_.add(message);
        observer.warning(message);
      }),
      stops_([&observer] { return observer.stop_requested(); }) {
  if (threads) set_thread_count(static_cast<int>(*threads));
}

}  // namespace shardgrad::detail
