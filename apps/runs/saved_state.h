#pragma once

// What a checkpoint's metadata says of a run beside its settings, and how a resumed run is held against that.

#include <fmt/format.h>

#include <charconv>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// `State::for_each_field(visit)` calls `visit(name, member)` for numbers, and for lists of lines.
template <class State>
void save_state(State state, Metadata& metadata) {
  state.for_each_field([&]<class T>(const std::string& name, const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      metadata["run/" + name] = fmt::format("{}", value);
    } else {
      metadata["run/" + name] = joined(value, "\n");
    }
  });
}

/// A field that the checkpoint lacks keeps its default.
template <class State>
State load_state(const Metadata& metadata) {
  State state;
  state.for_each_field([&]<class T>(const std::string& name, T& value) {
    const auto found = metadata.find("run/" + name);
    if (found == metadata.end()) return;
    const std::string& text = found->second;
    if constexpr (std::is_arithmetic_v<T>) {
      std::from_chars(text.data(), text.data() + text.size(), value);
    } else {
      value = split(text, '\n');
    }
  });
  return state;
}

/// Whether the run that saved this was given neither epochs nor steps.
inline bool stopped_early(const Metadata& saved) {
  return !saved.contains("flag/epochs") && !saved.contains("flag/steps");
}

/// Records what the data of the setting `name` holds.
void save_fingerprints(const Source& data, const std::string& name, Metadata& metadata);
/// How it differs from what was recorded, for a message; nothing if it does not.
std::optional<std::string> data_change(const Source* data, const std::string& name, const Metadata& metadata);
/// Whether it differs. Throws if it does, unless changes are accepted.
bool has_changed(const Source* data, const std::string& name, const Metadata& metadata, bool accepts_changes);
/// A change that was accepted, as a run's summary lists it.
std::string change_at(Index step, const std::string& change);

// Collectives. Fused multiply-add is the one thing about a CPU that the bits depend on.

/// 1 if all ranks have it, and else 0. Warns if they differ.
Index fma_of_all_ranks(const Communicator& world);
void warn_of_other_fma(Index saved, const Communicator& world);

}  // namespace shardgrad::detail
