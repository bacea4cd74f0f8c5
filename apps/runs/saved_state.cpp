#include "shardgrad/apps/runs/saved_state.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/kernels/target.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

std::string column_key(const std::string& data, const std::string& column) {
  return fmt::format("data/{}/{}", data, column);
}

std::string fingerprint_of(const Part& part) { return fmt::format("{:016x}", part.fingerprint); }

}  // namespace

void save_fingerprints(const Source& data, const std::string& name, Metadata& metadata) {
  std::vector<std::string> all;
  for (const Part& part : data.parts()) all.push_back(fingerprint_of(part));
  metadata["data/" + name] = joined(all, ",");
  for (const auto& [column, fingerprint] : data.column_fingerprints())
    metadata[column_key(name, column)] = std::to_string(fingerprint);
}

std::optional<std::string> data_change(const Source* data, const std::string& name,
                                       const Metadata& metadata) {
  const auto found = metadata.find("data/" + name);
  const std::vector<std::string> before =
      found == metadata.end() ? std::vector<std::string>() : split(found->second, ',');
  const std::size_t count = data == nullptr ? 0 : data->parts().size();
  if (count != before.size())
    return fmt::format("{} has {} files now, but had {} in the run to be resumed", setting(name), count,
                       before.size());
  for (std::size_t i = 0; i < count; ++i) {
    if (fingerprint_of(data->parts()[i]) != before[i])
      return fmt::format("{}: {} differs from the data of the run to be resumed", setting(name),
                         data->parts()[i].name);
  }
  if (data == nullptr) return std::nullopt;
  for (const auto& [column, fingerprint] : data->column_fingerprints()) {
    const auto saved = metadata.find(column_key(name, column));
    if (saved != metadata.end() && saved->second != std::to_string(fingerprint))
      return fmt::format("{}: column {} differs from the data of the run to be resumed", setting(name),
                         quote(column));
  }
  return std::nullopt;
}

bool has_changed(const Source* data, const std::string& name, const Metadata& metadata,
                 bool accepts_changes) {
  const std::optional<std::string> change = data_change(data, name, metadata);
  if (change && !accepts_changes)
    refuse(
        "{}; resume on the same data, pass `accept_changes` if it was only corrected, or train on new data "
        "with `continue_from`",
        *change);
  return change.has_value();
}

std::string change_at(Index step, const std::string& change) {
  return printable(fmt::format("at step {}: {}", step, change));
}

Index fma_of_all_ranks(const Communicator& world) {
  const Index with_it = world.sum(target_has_fma() ? 1 : 0);
  if (with_it > 0 && with_it < world.size())
    warn("the ranks' CPUs differ in fused multiply-add, so the bits depend on where blocks run");
  return with_it == world.size() ? 1 : 0;
}

void warn_of_other_fma(Index saved, const Communicator& world) {
  if (saved != world.min(target_has_fma() ? 1 : 0))
    warn(
        "this CPU and the earlier one differ in fused multiply-add, so the run will not end with an unbroken "
        "one's bits");
}

}  // namespace shardgrad::detail
