// A user's model with flags of its own, one of which was called --share before the trainer took that name.
#include "shardgrad/apps/ctr/model.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

#ifndef SHARE_FLAG
#define SHARE_FLAG "own-share"
#endif

struct OwnModel {
  struct Options {
    Index units = 2;
    double share = 1;
    void add_flags(Flags& flags) {
      flags.add("units", units, "of the hidden layer");
      flags.add(SHARE_FLAG, share, "of the tower in the logit");
    }
  };

  Embedding factors;
  Mlp tower;
  double share;

  OwnModel(const Scope& vars, const Schema& schema, const Options& options)
      : factors(vars / "embedding", schema.categorical(), {.linear = true}),
        tower(vars / "tower", {factors.width() + schema.numeric_width(), options.units, 1}),
        share(options.share) {}

  Var operator()(const Block& x) const {
    return factors.linear(x) + share * tower(concat({flatten(factors(x)), x.numeric()}, 1));
  }
};

int main(int argc, char** argv) { return ctr::main<OwnModel>(argc, argv); }
