// A GRU over a user's history, with a metric, an update rule and a penalty of its own, and served in process.
//
//     mpirun -n 3 gru --train log.csv --multi 'history=|' --share history=item --stop-on accuracy --out
//     runs/gru gru serve runs/gru shoes 'hat|socks'

#include <cmath>
#include "shardgrad/apps/ctr/predictor.h"
#include "shardgrad/core/error.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

struct RmsProp {
  double rate = 0.003;

  static std::vector<Slot> slots() { return {{"mean_square"}}; }

  template <class T>
  void update(const UpdateStep& step, const RowUpdate<T>& row) const {
    for (std::size_t i = 0; i < row.weights.size(); ++i) {
      T& mean_square = row.slots[0][i];
      mean_square += (row.gradient[i] * row.gradient[i] - mean_square) / 10;
      row.weights[i] -= static_cast<T>(step.rate) * row.gradient[i] / std::sqrt(mean_square + T(1e-12));
    }
  }
};

double accuracy(const ScoredExamples& rows) {
  double right = 0, all = 0;
  for (std::size_t i = 0; i < rows.scores.size(); ++i) {
    right += (rows.scores[i] > 0.5) == (rows.labels[i] > 0.5) ? rows.weights[i] : 0;
    all += rows.weights[i];
  }
  return right / all;
}

struct Gru {
  Embedding item, history;
  Index dim;
  Dense from_input, from_state;
  Mlp tower;

  Gru(const Scope& vars, const Schema& schema)
      : item(vars / "embedding", schema.fields({"item"}), {.initializer = init::normal(0, 0.3)}),
        history(item.with(schema.fields({"history"}))),
        dim(item.dim()),
        from_input(vars / "gru/input", dim, 3 * dim),
        from_state(vars / "gru/state", dim, 3 * dim),
        tower(vars / "tower", {3 * dim, 32, 1}) {}

  Var advance(const Var& state, const Var& input) const {
    const std::vector<Var> given = split(input, 1, {dim, dim, dim}),
                           kept = split(from_state(state), 1, {dim, dim, dim});
    const Var reset = sigmoid(given[0] + kept[0]), update = sigmoid(given[1] + kept[1]);
    return update * state + (1 - update) * tanh(given[2] + reset * kept[2]);
  }

  Var operator()(const Block& x) const {
    const auto [entries, mask] = history.sequence(x);
    const std::vector<Var> inputs = split(from_input(entries), 1), present = split(mask, 1);
    Var state = Tensor::zeros({x.size(), dim});
    for (std::size_t t = 0; t < inputs.size(); ++t)
      state = where(present[t], advance(state, flatten(inputs[t])), state);
    const Var candidate = item.flat(x);
    return tower(concat({state, candidate, state * candidate}, 1));
  }

  TrainerHooks trainer_hooks() const {
    return {.metrics = {{"accuracy", accuracy}}, .rules = {{named("gru/*"), RmsProp()}}, .penalty = [this] {
              return 1e-5 * sum(square(from_state.weights()));
            }};
  }
};

int main(int argc, char** argv) {
  if (argc != 5 || std::string_view(argv[1]) != "serve") return ctr::main<Gru>(argc, argv);
  try {
    const Predictor predictor = Predictor::of<Gru>(argv[2]);
    fmt::print("{}\n", predictor.score({"item", "history"}, {{argv[3], argv[4]}}).front());
    return 0;
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
