#include "shardgrad/apps/ctr/train/run_state.h"

#include <charconv>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr const char* kChanges = "run/changes";
constexpr const char* kWarnings = "run/warnings";
constexpr const char* kFitBefore = "run/fit_before";

template <class State, class Visit>
void for_each_field(State& state, Visit visit) {
  visit("first_step", state.first_step);
  visit("examples", state.examples);
  visit("skipped_rows", state.skipped_rows);
  visit("seconds", state.seconds);
  visit("epoch_loss", state.epoch_loss);
  visit("epoch_rows", state.epoch_rows);
  visit("window_loss", state.window_loss);
  visit("window_rows", state.window_rows);
  visit("best_loss", state.validations.best_loss);
  visit("best_step", state.validations.best_step);
  visit("stale_validations", state.validations.stale_validations);
  visit("metrics_bytes", state.metrics_bytes);
  visit("admitted", state.admitted);
  visit("evicted", state.evicted);
  visit("frozen_keys", state.frozen_keys);
  visit("fused_multiply_add", state.fused_multiply_add);
  visit("train_rows", state.train_rows);
  visit("first_loss", state.first_loss);
  visit("unreported_step", state.unreported_step);
  visit("counted_step", state.counted_step);
  visit("weight_scale", state.weight_scale);
}

std::string column_key(const std::string& data, const std::string& column) {
  return fmt::format("data/{}/{}", data, column);
}

std::string fingerprint_of(const Part& part) { return fmt::format("{:016x}", part.fingerprint); }

}  // namespace

void RunState::save_to(Metadata& metadata) const {
  for_each_field(*this, [&](const std::string& name, const auto& value) {
    metadata["run/" + name] = fmt::format("{}", value);
  });
  metadata[kChanges] = joined(changes, "\n");
  metadata[kWarnings] = joined(warnings, "\n");
  if (fit_before) fit_before->save_to(metadata, kFitBefore);
}

RunState RunState::from(const Metadata& metadata) {
  RunState state;
  for_each_field(state, [&](const std::string& name, auto& value) {
    if (const auto found = metadata.find("run/" + name); found != metadata.end()) {
      std::from_chars(found->second.data(), found->second.data() + found->second.size(), value);
    }
  });
  if (metadata.contains(kChanges)) state.changes = split(metadata.at(kChanges), '\n');
  if (metadata.contains(kWarnings)) state.warnings = split(metadata.at(kWarnings), '\n');
  state.fit_before = Fit::from(metadata, kFitBefore);
  return state;
}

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

}  // namespace shardgrad::ctr::detail
