#include "shardgrad/apps/runs/warning_log.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {

void WarningLog::add(std::string_view message) {
  const std::string line = printable(message);
  if (!line.empty() && std::ranges::count(messages_, line) == 0) messages_.push_back(line);
}

std::vector<std::string> WarningLog::of_all_ranks(const Communicator& world) const {
  const std::string mine = joined(messages_, "\n");
  WarningLog all;
  for (const std::vector<char>& text : world.all_gather(std::vector<char>(mine.begin(), mine.end()))) {
    for (const std::string& line : split({text.data(), text.size()}, '\n')) all.add(line);
  }
  return all.messages_;
}

void WarningLog::refuse_any(const Communicator& world) const {
  const std::vector<std::string> all = of_all_ranks(world);
  if (!all.empty())
    refuse("`strict` allows no warning, but there were {}. The first: {}", all.size(), all.front());
}

}  // namespace shardgrad::detail
