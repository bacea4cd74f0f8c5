#include <cmath>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/base/logistic.h"

namespace shardgrad {
namespace {

// `slope` gives the derivative from an input and its output.
template <class Function, class Slope>
Var unary(std::string_view op, const Var& x, Function function, Slope slope) {
  return with_floating(op, x.dtype(), [&]<class T>() {
    Tensor y = Tensor::empty(x.shape(), x.dtype());
    std::ranges::transform(x.value().span<T>(), y.data<T>(), function);
    return record(op, y, {x}, [x, y, slope](const Tensor& upstream, const InputGradients& inputs) {
      Tensor gradient = Tensor::empty(x.shape(), x.dtype());
      const T *in = x.value().data<T>(), *out = y.data<T>(), *up = upstream.data<T>();
      T* to = gradient.data<T>();
      for (Index i = 0; i < y.size(); ++i) to[i] = up[i] * static_cast<T>(slope(in[i], out[i]));
      inputs.add(0, std::move(gradient));
    });
  });
}

}  // namespace

Var exp(const Var& x) {
  return unary("exp", x, [](auto in) { return std::exp(in); }, [](auto, auto out) { return out; });
}
Var log(const Var& x) {
  return unary("log", x, [](auto in) { return std::log(in); }, [](auto in, auto) { return 1 / in; });
}
Var sqrt(const Var& x) {
  return unary(
      "sqrt", x, [](auto in) { return std::sqrt(in); }, [](auto, auto out) { return 1 / (2 * out); });
}
Var square(const Var& x) {
  return unary("square", x, [](auto in) { return in * in; }, [](auto in, auto) { return 2 * in; });
}
Var relu(const Var& x) {
  return unary("relu", x, [](auto in) { return in < 0 ? 0 : in; }, [](auto in, auto) { return in > 0; });
}
Var sigmoid(const Var& x) {
  return unary(
      "sigmoid", x, [](auto in) { return detail::logistic(in); },
      [](auto, auto out) { return out * (1 - out); });
}
Var tanh(const Var& x) {
  return unary(
      "tanh", x, [](auto in) { return std::tanh(in); }, [](auto, auto out) { return 1 - out * out; });
}

}  // namespace shardgrad
