#include "shardgrad/apps/ctr/id_counts.h"

#include <cmath>
#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/encode/id_sketch.h"

namespace shardgrad::ctr {
namespace {

Variable make_sketch(const Scope& vars, detail::Features& features) {
  Tensor values = Tensor::zeros({detail::kSketchCells});
  if (const detail::StartingData& start = features.start; start.rows != nullptr)
    vars.communicator().together([&] {
      values =
          count_ids(values, *start.rows, features.data, [&](Index row) { return !start.holdout.holds(row); });
    });
  return features.id_counts.emplace_back(
      vars.variable("sketch", {detail::kSketchCells}, {.initializer = values, .trainable = false}));
}

}  // namespace

IdCounts::IdCounts(const Scope& vars, const Fields& fields) : sketch_(make_sketch(vars, *fields.features_)) {
  for (const detail::Field& field : fields.fields_) {
    if (field.list >= 0 || field.sources.size() != 1)
      fail("IdCounts '{}': field '{}' is a list or a cross", vars.path(), field.name);
    sources_.push_back(field.sources.front());
  }
}

Tensor IdCounts::operator()(const Block& x) const {
  const Tensor sketch = Var(sketch_).value();
  const Tensor& keys = x.data().examples.keys;
  Tensor result = Tensor::empty({x.size(), width()});
  const float* cells = sketch.data<float>();
  float* out = result.data<float>();
  // The cells are rarely in cache, so all of a row's are asked for well before they are read.
  constexpr Index kRowsAhead = 2;
  const Index* row = keys.data<Index>();
  const Index examples = x.size(), stride = keys.shape()[1];
  for (Index example = 0; example < examples; ++example, row += stride) {
    const Index* ahead = example + kRowsAhead < examples ? row + kRowsAhead * stride : row;
    for (const int source : sources_) {
      for (const Index cell : detail::sketch_cells(ahead[source])) __builtin_prefetch(cells + cell);
      *out++ = detail::count_in(cells, row[source]);
    }
  }
  // A training row has counted itself, and a row that is scored has not.
  const float own = Tape::current() != nullptr ? 1 : 0;
  return ((log(clamp(Var(result) - own, 0, HUGE_VAL) + 2) - 3) / 5).value();
}

Initializer IdCounts::for_common_ids(Initializer initializer, double common) const {
  // A view, so that it shows a sketch that is restored later.
  const Tensor sketch = Var(sketch_).value();
  return Initializer([=, threshold = static_cast<float>(common)](const InitialRows& piece, Tensor& out) {
    initializer(piece, out);
    const Index width = out.shape().from(1).size();
    const bool has_keys = piece.shape[0] == Shape::kUnknown;
    float* row = out.data<float>();
    for (const Index key : piece.rows) {
      const float count = 1 + (has_keys ? std::max(1.0F, detail::count_in(sketch.data<float>(), key)) : 0);
      const float factor = std::sqrt(count / (count + threshold));
      for (Index i = 0; i < width; ++i) row[i] *= factor;
      row += width;
    }
  });
}

}  // namespace shardgrad::ctr
