// A recommender of your own: a GRU reads a user's items in order (Hidasi and others, 2016).
//
//     gru_recommender --train log.csv --time time --out runs/gru
//     gru_recommender recommend --model runs/gru --input users.csv
#include "shardgrad/apps/retrieval/towers.h"
#include "shardgrad/dist/gru.h"

using namespace shardgrad;
using namespace shardgrad::retrieval;

struct GruTowers {
  static constexpr bool reads_history = true;

  DynamicVariable vectors;
  LayerNorm norm;
  Gru gru;
  double dropped;

  GruTowers(const Scope& vars, const Setup& setup)
      : vectors(setup.table(vars, "items", Ids::items)),
        norm(vars / "norm", setup.dim),
        gru(vars / "gru", setup.dim, setup.dim),
        dropped(setup.dropout) {}

  Var items(const Subjects& x) const { return embedding_lookup(vectors, x.keys); }

  // A row for each entry of each history, which is to predict the next.
  Var users(const Subjects& x) const {
    const Var taken = dropout(norm(embedding_lookup(vectors, x.entries.ids)), dropped);
    return dropout(gru(taken, x.entries.splits), dropped);
  }
};

int main(int argc, char** argv) { return retrieval::main<GruTowers>(argc, argv); }
