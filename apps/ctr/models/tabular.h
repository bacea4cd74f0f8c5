#pragma once

#include "shardgrad/apps/ctr/id_counts.h"
#include "shardgrad/apps/ctr/id_statistics.h"
#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/apps/ctr/piecewise_linear.h"

namespace shardgrad::ctr {

/// The default model: a linear one, plus a tower that starts silent. Both read numeric features in pieces,
/// and the tower also each id's vector and count. Every input has a scale that is learned quickly, so that
/// useless ones fade.
struct TabularModel {
  IdCounts counts;
  IdStatistics statistics;
  Embedding vectors;
  PiecewiseLinear numbers;
  Index width;
  Variable scales;
  Dense linear;
  Mlp tower;
  Dense head;

  TabularModel(const Scope& vars, const Schema& schema, const Settings& settings, Index pieces)
      : counts(vars / "counts", schema.single_valued() - schema.calendar() - left_out(schema, pieces)),
        statistics(vars / "statistics", schema.statistics()),
        vectors(vars / "embedding", schema.categorical() - left_out(schema, pieces) + schema.crosses(),
                {.linear = true,
                 .initializer = without_linear_weight(counts.for_common_ids(init::uniform(-0.1, 0.1), 30)),
                 .keeps_widths = true}),
        numbers(schema, pieces),
        width(numbers.width() + statistics.width() + counts.width() + vectors.width()),
        scales(vars.variable("scales", {width})),
        linear(vars / "linear", numbers.width() + statistics.width(), schema.output_width(),
               {.initializer = 0, .initial_bias = schema.base_output()}),
        tower(vars / "tower", settings.tower(width), {.dropout = settings.dropout, .last = Activation::relu}),
        head(vars / "head", settings.hidden.back(), schema.output_width(), {.initializer = 0}) {}

  /// Pieces take the place of buckets. In a table too wide for its rows, whole numbers are not taken as ids
  /// either.
  static Fields left_out(const Schema& schema, Index pieces) {
    return schema.whole_numbers().size() >= 50 && pieces < 8 ? schema.buckets() + schema.whole_numbers()
                                                             : schema.buckets();
  }

  static Initializer without_linear_weight(const Initializer& initializer) {
    return Initializer([initializer](const InitialRows& piece, Tensor& out) {
      initializer(piece, out);
      const Index row = out.shape()[1];
      for (Index last = row - 1; last < out.size(); last += row) out.data<float>()[last] = 0;
    });
  }

  Var operator()(const Block& x) const {
    // Each step moves a scale fifty times as far as the optimizer means to, and its gradient is not
    // multiplied too.
    const Var learned = scales;
    const Var factors = 1 + learned + 49 * stop_gradient(learned);
    const Var numeric = numbers(x), rates = statistics(x);
    const Var pieces =
        scaled_concat({numeric, rates}, slice(factors, 0, 0, numbers.width() + statistics.width()));
    const Var inputs = scaled_concat({numeric, rates, counts(x), vectors.flat(x)}, factors);
    return vectors.linear(x) + linear(pieces) + head(tower(inputs));
  }
};

}  // namespace shardgrad::ctr
