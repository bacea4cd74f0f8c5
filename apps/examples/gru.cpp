// A GRU over a user's history, with a metric, an update rule and a penalty of its own, and served in process.
//
//     gru --train log.csv --multi 'history=|' --share history=item --stop-on accuracy --out runs/gru
//     gru serve runs/gru shoes 'hat|socks'

#include "shardgrad/dist/gru.h"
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

struct HistoryGru {
  Embedding item, history;
  Gru gru;
  Dense hidden, head;

  HistoryGru(const Scope& vars, const Schema& schema)
      : item(vars / "embedding", schema.fields({"item"}), {.initializer = init::normal(0, 0.3)}),
        history(item.with(schema.fields({"history"}))),
        gru(vars / "gru", item.dim(), item.dim()),
        hidden(vars / "tower/0", 3 * item.dim(), 32),
        head(vars / "tower/1", 32, 1) {}

  Var operator()(const Block& x) const {
    const Embedding::Entries entries = history.entries(x);
    const Var state = gru.last(entries.vectors, entries.splits), candidate = item.flat(x);
    return head(relu(hidden(concat({state, candidate, state * candidate}, 1))));
  }

  TrainerHooks trainer_hooks() const {
    return {.metrics = {{"accuracy", accuracy}}, .rules = {{named("gru/*"), RmsProp()}}, .penalty = [this] {
              return 1e-5 * sum(square(hidden.weights()));
            }};
  }
};

int main(int argc, char** argv) {
  if (argc != 5 || std::string_view(argv[1]) != "serve") return ctr::main<HistoryGru>(argc, argv);
  try {
    const Predictor predictor = Predictor::of<HistoryGru>(argv[2]);
    fmt::print("{}\n", predictor.score({"item", "history"}, {{argv[3], argv[4]}}).front());
    return 0;
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
