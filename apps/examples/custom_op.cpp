// A new op is one function: it checks its inputs, computes a value and records how to go backward. It sees
// one block on one thread, so it is parallel and reproducible without doing anything about it.
//
//     mpirun -n 2 custom_op --train clicks.csv

#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/autograd/gradient_check.h"
#include "shardgrad/core/eigen.h"
#include "shardgrad/core/error.h"

using namespace shardgrad;
using namespace shardgrad::ctr;

/// x / (1 + |x|)
Var softsign(const Var& x) {
  return with_floating("softsign", x.dtype(), [&]<class T>() {
    Tensor y = Tensor::empty(x.shape(), x.dtype());
    as_array<T>(y) = as_array<T>(x.value()) / (1 + as_array<T>(x.value()).abs());
    return record("softsign", y, {x}, [x](const Tensor& upstream, const InputGradients& inputs) {
      Tensor gradient = Tensor::empty(x.shape(), x.dtype());
      as_array<T>(gradient) = as_array<T>(upstream) / (1 + as_array<T>(x.value()).abs()).square();
      inputs.add(0, gradient);
    });
  });
}

struct SoftsignModel {
  Embedding vectors;
  Dense hidden, head;
  double dropout_rate;

  SoftsignModel(const Scope& vars, const Schema& schema, const Settings& settings)
      : vectors(vars / "vectors", schema.categorical()),
        hidden(vars / "hidden", vectors.width(), settings.hidden.front()),
        head(vars / "head", settings.hidden.front(), 1),
        dropout_rate(settings.dropout) {}

  Var operator()(const Block& x) const {
    return head(dropout(softsign(hidden(flatten(vectors(x)))), dropout_rate));
  }
};

int main(int argc, char** argv) {
  const double error = gradient_error([](const std::vector<Var>& inputs) { return softsign(inputs[0]); },
                                      {Tensor::of<double>({-2.0, -0.3, 0.5, 4.0})});
  if (error > 1e-6) {
    fmt::print(stderr, "the gradient of softsign is off by {}\n", error);
    return 1;
  }
  return ctr::main<SoftsignModel>(argc, argv);
}
