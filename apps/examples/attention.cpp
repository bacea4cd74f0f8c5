// Attention over a list-valued column: the candidate item decides which of a user's earlier items count.
//
//     mpirun -n 2 attention --train log.csv --multi 'history=|' --history history --candidate item

#include <cmath>

#include "shardgrad/apps/ctr/model.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

struct Attention {
  struct Options {
    std::string history = "history";
    std::string candidate = "item";

    void add_flags(Flags& flags) {
      flags.add("history", history, "the list to attend over");
      flags.add("candidate", candidate, "the field that asks");
    }
  };

  Embedding history, candidate, context;
  Mlp tower;

  Attention(const Scope& vars, const Schema& schema, const Options& options)
      : history(vars / "history", schema.fields({options.history}), {.initializer = init::normal(0, 0.1)}),
        candidate(vars / "candidate", schema.fields({options.candidate}),
                  {.initializer = init::normal(0, 0.1)}),
        context(vars / "context", schema.single_valued()),
        tower(vars / "tower", {2 * history.dim() + context.width() + schema.numeric_width(), 64, 1}) {}

  Var operator()(const Block& x) const {
    const auto [earlier, mask] = history.sequence(x);  // [examples, longest, dim] and [examples, longest]
    const Var query = candidate(x);                    // [examples, 1, dim]
    const Var scores = batched_matmul(query, transpose(earlier)) / std::sqrt(history.dim());
    const Var weights = softmax(scores, mask.reshaped(scores.shape()));
    const Var interest = flatten(batched_matmul(weights, earlier));
    const Var match = interest * flatten(query);
    return sum(match, {1}, true) + tower(concat({interest, match, flatten(context(x)), x.numeric()}, 1));
  }
};

int main(int argc, char** argv) { return ctr::main<Attention>(argc, argv); }
