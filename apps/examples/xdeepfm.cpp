// xDeepFM (Lian and others, 2018) on `einsum`, as a program and as a plug-in. Muon can train its matrices,
// and a teacher can give it soft labels.
//
//     xdeepfm --train clicks.csv --maps 32,32 --muon
//     train_ctr --plugin xdeepfm.so --train clicks.csv --teacher runs/large --soft-share 0.5
#include <numeric>

#include "shardgrad/apps/ctr/model.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

// Momentum whose singular values are all brought near 1 by Newton-Schulz steps (Jordan and others, 2024).
struct Muon {
  double rate = 0.005;

  static std::vector<Slot> slots() { return {{"momentum"}}; }

  static void update_matrix(const UpdateStep& step, MatrixUpdate& matrix) {
    matrix.slots[0] = 0.95 * matrix.slots[0] + matrix.gradient;
    const bool is_tall = matrix.weights.shape()[0] > matrix.weights.shape()[1];
    Var x = is_tall ? transpose(matrix.slots[0]) : matrix.slots[0];
    x = x / (sqrt(sum(square(x))) + 1e-12);
    for (int i = 0; i < 5; ++i) {
      const Var gram = matmul(x, transpose(x));
      x = 3.4445 * x + matmul(2.0315 * matmul(gram, gram) - 4.775 * gram, x);
    }
    matrix.weights = matrix.weights - step.rate * (is_tall ? transpose(x) : x);
  }
};

struct XDeepFm {
  struct Options {
    std::vector<Index> maps{32, 32};
    bool muon = false;
    double soft_share = 0;

    void add_flags(Flags& flags) {
      flags.add("maps", maps, "feature maps of each compressed interaction layer");
      flags.add("muon", muon, "train the hidden matrices by Muon");
      flags.add("soft-share", soft_share, "how much of each label comes from --teacher");
    }
  };

  static const char* defaults() { return "dim = 8 \n hidden = [128, 64]"; }

  Options options;
  Embedding vectors;
  std::vector<Variable> filters;
  Mlp tower;
  Dense head;

  XDeepFm(const Scope& vars, const Schema& schema, const Settings& settings, const Options& given)
      : options(given),
        vectors(vars / "embedding", schema.categorical(), {.linear = true}),
        tower(vars / "tower", settings.tower(vectors.width() + schema.numeric_width()),
              {.dropout = settings.dropout, .last = Activation::relu}),
        head(vars / "head", std::reduce(given.maps.begin(), given.maps.end(), settings.hidden.back()), 1,
             {.initial_bias = schema.base_output()}) {
    for (Index before = vectors.fields(); const Index maps : options.maps) {
      filters.push_back((vars / "filters")
                            .variable(std::to_string(filters.size()), {maps, before, vectors.fields()},
                                      {.initializer = init::orthogonal()}));
      before = maps;
    }
  }

  Var operator()(const Block& x) const {
    const Var first = vectors(x);
    std::vector<Var> parts{tower(concat({flatten(first), x.numeric()}, 1))};
    Var maps = first;
    for (const Variable& filter : filters) {
      maps = einsum("bhd,bmd,ohm->bod", maps, first, filter);
      parts.push_back(sum(maps, {2}));
    }
    return vectors.linear(x) + head(concat(parts, 1));
  }

  Var loss(const Block& x, const Outputs& y) const {
    if (options.soft_share == 0) return sigmoid_cross_entropy(y[0].value, x.labels());
    const Var soft = options.soft_share * sigmoid(x.teacher()) + (1 - options.soft_share) * Var(x.labels());
    return sigmoid_cross_entropy(y[0].value, soft.value());
  }

  TrainerHooks trainer_hooks() const {
    if (!options.muon) return {};
    return {.rules = {{named("filters/*"), Muon()}, {named("tower/*/weights"), Muon()}}};
  }
};

int main(int argc, char** argv) { return ctr::main<XDeepFm>(argc, argv); }
