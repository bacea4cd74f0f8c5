#include "shardgrad/dist/gru.h"

#include <algorithm>
#include <numeric>

#include "shardgrad/autograd/ops/operands.h"

namespace shardgrad {

Gru::Gru(const Scope& vars, Index inputs, Index width)
    : name_(vars.path()),
      width_(width),
      input_(vars / "input", inputs, 3 * width),
      state_(vars / "state", width, 3 * width, {.initializer = init::orthogonal()}) {}

// With the longest sequences first, those that go on at any time are the first rows of the state. So no
// padding is computed.
Var Gru::operator()(const Var& entries, const std::vector<Index>& splits) const {
  const LayerScope layer(name_);
  if (entries.shape().rank() != 2)
    fail("Gru '{}' takes [entries, inputs], but was given {}", name_, entries.shape());
  detail::check_bags(fmt::format("Gru '{}'", name_), splits, entries.shape()[0], {}, entries.dtype());
  if (splits.back() == 0) return slice(input_(entries), 1, 0, width_);
  const auto length = [&](Index sequence) { return splits[sequence + 1] - splits[sequence]; };
  std::vector<Index> sequences(splits.size() - 1), by_time, counts, places(splits.back());
  std::iota(sequences.begin(), sequences.end(), 0);
  std::ranges::stable_sort(sequences, std::greater(), length);
  counts.resize(length(sequences.front()));
  for (Index time = 0; time < std::ssize(counts); ++time) {
    for (Index& i = counts[time]; i < std::ssize(sequences) && time < length(sequences[i]); ++i) {
      places[splits[sequences[i]] + time] = std::ssize(by_time);
      by_time.push_back(splits[sequences[i]] + time);
    }
  }
  Var state = Tensor::zeros({counts.front(), width_});
  std::vector<Var> states;
  for (const Var& inputs : split(input_(gather(entries, Tensor::of(by_time))), 0, counts)) {
    state = slice(state, 0, 0, inputs.shape()[0]);
    const std::vector<Var> given = split(inputs, 1, {2 * width_, width_}),
                           kept = split(state_(state), 1, {2 * width_, width_});
    const std::vector<Var> gates = split(sigmoid(given[0] + kept[0]), 1, {width_, width_});
    const Var candidate = tanh(given[1] + gates[0] * kept[1]);
    state = states.emplace_back(candidate + gates[1] * (state - candidate));
  }
  return gather(concat(states, 0), Tensor::of(places));
}

Var Gru::last(const Var& entries, const std::vector<Index>& splits) const {
  const Var states = concat({Tensor::zeros({1, width_}), (*this)(entries, splits)}, 0);
  std::vector<Index> ends;
  for (std::size_t i = 1; i < splits.size(); ++i) ends.push_back(splits[i] == splits[i - 1] ? 0 : splits[i]);
  return gather(states, Tensor::of(ends));
}

}  // namespace shardgrad
