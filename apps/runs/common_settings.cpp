#include "shardgrad/apps/runs/common_settings.h"

#include <algorithm>
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void add_skip_bad_rows(cli::SettingTable& table, Defaulted<Index>& rows) {
  table.add("skip-bad-rows", &rows, "skip and report up to this many bad rows").range(0);
}

void add_threads(cli::SettingTable& table, std::optional<Index>& threads) {
  table.add("threads", &threads, "for each rank; by default its share of the cores").range(1, 1024);
}

void record_paths(Dataset& data, Defaulted<std::vector<std::string>>& paths) {
  if (data) paths = data.paths();
  if (data && !data.is_open()) data = {};
  std::vector<std::string> all = *paths;
  std::ranges::transform(all, all.begin(), absolute_pattern);
  if (!all.empty()) paths = all;
}

std::optional<std::string> idle_cores_note(Index blocks, const Communicator& world) {
  const Index cores = world.sum(thread_count());
  if (blocks >= cores) return std::nullopt;
  return advice(
      "a batch has {} block(s), so only as many of the {} cores compute; raise `batch_size` or lower "
      "`block_size`",
      blocks, cores);
}

}  // namespace shardgrad::detail
