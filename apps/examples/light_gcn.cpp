// LightGCN (He and others, 2020): a vector is the sum of what reaches it over 0 to --layers edges of the
// graph.
//
//     light_gcn --train log.csv --out runs/graph
#include "shardgrad/apps/retrieval/towers.h"

using namespace shardgrad;
using namespace shardgrad::retrieval;

struct LightGcn {
  // Every block passes through the whole graph, so a batch is one large block.
  static const char* defaults() { return "batch-size = 4096 \n block-size = 4096 \n layers = 3 \n lr = 0.3"; }

  DynamicVariable user_table, item_table;
  const Graph& graph;
  Index layers;

  LightGcn(const Scope& vars, const Setup& setup)
      : user_table(setup.table(vars, "users", Ids::users)),
        item_table(setup.table(vars, "items", Ids::items)),
        graph(setup.graph()),
        layers(setup.layers) {}

  Var nodes() const {
    Var layer =
            concat({embedding_lookup(user_table, graph.users), embedding_lookup(item_table, graph.items)}, 0),
        total = layer;
    for (Index i = 0; i < layers; ++i) {
      layer = graph.propagate(layer);
      total = total + layer;
    }
    return total;
  }

  static Var of_users(const Var& rows) { return 10 * l2_normalize(rows); }
  Var users(const Subjects& x) const { return of_users(graph.of_users(nodes(), x)); }
  Var items(const Subjects& x) const { return l2_normalize(graph.of_items(nodes(), x)); }

  // The usual loss would call `users` and `items`, and so pass through the graph three times.
  Var loss(const TrainingBlock& x) const {
    const Var all = nodes();
    return sampled_softmax_loss(
        of_users(graph.of_users(all, x.users)), l2_normalize(graph.of_items(all, x.targets)),
        l2_normalize(graph.of_items(all, x.negatives.items)), x.negatives.log_weights, x.hits);
  }
};

int main(int argc, char** argv) { return retrieval::main<LightGcn>(argc, argv); }
