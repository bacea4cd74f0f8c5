// Predicts clicks and purchases from shared embeddings, with a loss of its own: only a click can lead to a
// purchase, so the second output learns from clicked rows alone.
//
//     mpirun -n 2 two_tasks --train shop.csv --label clicked --purchase-column bought

#include "shardgrad/apps/ctr/model.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

struct TwoTasks {
  struct Options {
    std::string purchase_column = "bought";
    double purchase_weight = 1;

    void add_flags(Flags& flags) {
      flags.add("purchase-column", purchase_column, "the second label");
      flags.add("purchase-weight", purchase_weight, "its weight in the loss");
    }
  };

  // Targets are kept out of the features.
  static std::vector<Target> targets(const Options& options) { return {{options.purchase_column}}; }

  Options options;
  Embedding vectors;
  Mlp shared;
  Dense click, purchase;

  TwoTasks(const Scope& vars, const Schema& schema, const Options& given)
      : options(given),
        vectors(vars / "vectors", schema.categorical()),
        shared(vars / "shared", {vectors.width() + schema.numeric_width(), 64}, {.last = Activation::relu}),
        click(vars / "click", 64, 1),
        purchase(vars / "purchase", 64, 1) {}

  Outputs operator()(const Block& x) const {
    const Var hidden = shared(concat({flatten(vectors(x)), x.numeric()}, 1));
    const Var click_logit = click(hidden);
    return {{"click", click_logit}, {"purchase_if_clicked", purchase(hidden)}};
  }

  Var loss(const Block& x, const Outputs& y) const {
    const Var clicks = sigmoid_cross_entropy(y[0].value, x.labels());
    const Var purchases = sigmoid_cross_entropy(y[1].value, x.target(options.purchase_column), x.labels());
    return clicks + options.purchase_weight * purchases;
  }
};

int main(int argc, char** argv) { return ctr::main<TwoTasks>(argc, argv); }
