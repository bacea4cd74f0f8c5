#include "shardgrad/apps/runs/reports.h"

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"

namespace shardgrad::detail {

StepProfile profile_of(const Profile& totals, Index steps, const Communicator& world) {
  const auto count = static_cast<double>(std::max<Index>(1, steps));
  StepProfile result{.bytes = static_cast<double>(world.max(totals.bytes_sent)) / count,
                     .messages = static_cast<double>(world.max(totals.messages_sent)) / count};
  for (std::size_t phase = 0; phase < kPhaseNames.size(); ++phase)
    result.milliseconds.emplace_back(kPhaseNames[phase], 1000 * totals.seconds[phase] / count);
  for (const auto& [place, seconds] : totals.ops)
    result.ops.push_back({place.first, place.second, 1000 * seconds[0] / count, 1000 * seconds[1] / count});
  std::ranges::stable_sort(result.ops, std::greater(),
                           [](const StepProfile::Op& op) { return op.forward + op.backward; });
  return result;
}

std::string to_text(const StepProfile& measured) {
  std::string text =
      fmt::format("\neach step sends {} in {:.1f} messages from the busiest rank, and takes on rank 0:",
                  short_bytes(measured.bytes), measured.messages);
  for (const auto& [phase, milliseconds] : measured.milliseconds)
    text += fmt::format("\n  {:<9}{:9.3f} ms", phase, milliseconds);
  text += "\nits threads together spend, in ms:\n   forward  backward  op                      layer";
  for (const auto& [layer, op, forward, backward] : measured.ops)
    text += fmt::format("\n{:10.3f}{:10.3f}  {:<24}{}", forward, backward, printable(op), printable(layer));
  return text;
}

void add_to_summary(Json& summary, const Provenance& provenance, const std::optional<StepProfile>& measured) {
  const Build build = Build::current();
  summary["build"] = {{"version", build.version},
                      {"commit", build.commit},
                      {"program", build.program},
                      {"program_hash", provenance.program_hash}};
  summary["data"] = provenance.data;
  if (!measured) return;
  Json& steps =
      summary["profile"] = {{"bytes_per_step", measured->bytes}, {"messages_per_step", measured->messages}};
  for (const auto& [phase, milliseconds] : measured->milliseconds)
    steps["milliseconds_per_step"][phase] = milliseconds;
  for (const auto& [layer, op, forward, backward] : measured->ops)
    steps["ops"].push_back({{"layer", layer}, {"op", op}, {"forward", forward}, {"backward", backward}});
}

}  // namespace shardgrad::detail
