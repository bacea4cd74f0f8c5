// A model of your own, with a flag of its own. It gets all of train_ctr's flags, checkpoints and ranks.
//
//     mpirun -n 2 custom_model --train clicks.csv --out runs/custom --tower-width 128
//     custom_model predict --model runs/custom/model --input clicks.csv

#include "shardgrad/apps/ctr/model.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

struct CustomModel {
  struct Options {
    Index tower_width = 64;
    void add_flags(Flags& flags) { flags.add("tower-width", tower_width, "units of the hidden layer"); }
  };

  Embedding factors;
  Mlp tower;

  CustomModel(const Scope& vars, const Schema& schema, const Options& options)
      : factors(vars / "factors", schema.categorical()),
        tower(vars / "tower", {factors.width() + schema.numeric_width(), options.tower_width, 1}) {}

  Var operator()(const Block& x) const {
    const Var vectors = factors(x);  // [examples, fields, dim]
    return fm_interaction(vectors) + tower(concat({flatten(vectors), x.numeric()}, 1));
  }
};

int main(int argc, char** argv) { return ctr::main<CustomModel>(argc, argv); }
