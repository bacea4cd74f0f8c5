#include "shardgrad/apps/ctr/train/run_state.h"

#include <charconv>

#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr std::string_view kWidthPrefix = "pretrained/";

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
  visit("best_loss", state.best_loss);
  visit("best_step", state.best_step);
  visit("stale_validations", state.stale_validations);
  visit("metrics_bytes", state.metrics_bytes);
  visit("admitted", state.admitted);
  visit("evicted", state.evicted);
  visit("frozen_keys", state.frozen_keys);
  visit("fused_multiply_add", state.fused_multiply_add);
}

std::string fingerprint_of(const SourceFile& source) { return fmt::format("{:016x}", source.fingerprint); }

}  // namespace

void RunState::save_to(Metadata& metadata) const {
  for_each_field(*this, [&](const std::string& name, const auto& value) {
    metadata["run/" + name] = fmt::format("{}", value);
  });
}

RunState RunState::from(const Metadata& metadata) {
  RunState state;
  for_each_field(state, [&](const std::string& name, auto& value) {
    if (const auto found = metadata.find("run/" + name); found != metadata.end()) {
      std::from_chars(found->second.data(), found->second.data() + found->second.size(), value);
    }
  });
  return state;
}

void ModelCard::save_to(Metadata& metadata) const {
  metadata["program"] = program;
  metadata["schema"] = schema.to_json();
  for (const auto& [field, width] : widths)
    metadata[std::string(kWidthPrefix) + field] = std::to_string(width);
}

ModelCard ModelCard::from(const Metadata& metadata, const std::string& path) {
  if (!metadata.contains("schema"))
    fail<InputError>("{} holds only variables, and no model of a trainer", path);
  ModelCard card{metadata.at("program"), DataSchema::from_json(metadata.at("schema"))};
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kWidthPrefix)) card.widths[key.substr(kWidthPrefix.size())] = std::stoll(value);
  }
  return card;
}

ModelCard ModelCard::from(const Metadata& metadata, const ModelType& type, const std::string& path) {
  ModelCard card = from(metadata, path);
  if (type.built_in && !card.program.empty()) {
    fail<InputError>(
        "{} holds a model of the program '{}', which alone knows its network; score with `{} predict`", path,
        card.program, card.program);
  }
  if (!type.built_in && card.program.empty())
    fail<InputError>("{} holds a built-in model; use train_ctr or predict_ctr", path);
  return card;
}

void save_fingerprints(const Dataset& data, const std::string& flag, Metadata& metadata) {
  std::vector<std::string> all;
  for (const SourceFile& source : data.files()) all.push_back(fingerprint_of(source));
  metadata["data/" + flag] = joined(all, ",");
}

void require_same_data(const Dataset* data, const std::string& flag, const Metadata& metadata) {
  const auto found = metadata.find("data/" + flag);
  const std::vector<std::string> before =
      found == metadata.end() ? std::vector<std::string>() : split(found->second, ',');
  constexpr std::string_view kRemedy = "resume on the same data, or train on new data with --continue-from";
  const std::size_t count = data == nullptr ? 0 : data->files().size();
  if (count != before.size())
    fail<InputError>("--{} has {} files now, but had {} in the run to be resumed; {}", flag, count,
                     before.size(), kRemedy);
  for (std::size_t i = 0; i < count; ++i) {
    if (fingerprint_of(data->files()[i]) != before[i])
      fail<InputError>("--{}: {} differs from the file of the run to be resumed; {}", flag,
                       data->files()[i].path, kRemedy);
  }
}

}  // namespace shardgrad::ctr::detail
