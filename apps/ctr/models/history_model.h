#pragma once

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

/// A tower over the other features, and over what a `Reading` makes of each history and its candidate.
template <class Reading>
struct HistoryModel {
  Embedding context;
  std::vector<Reading> readings;
  Mlp tower;

  template <class... Sizes>
  HistoryModel(const Scope& vars, const Schema& schema, const Settings& settings, Sizes... sizes)
      : context(vars / "embedding", other_fields(schema),
                {.initializer = init::uniform(-0.1, 0.1), .keeps_widths = true}),
        readings(make_readings(vars, schema, settings, sizes...)),
        tower(vars / "tower", settings.tower(input_width(schema), schema.output_width()),
              {.dropout = settings.dropout, .last_bias = schema.base_output()}) {}

  Var operator()(const Block& x) const {
    std::vector<Var> inputs{context.flat(x), x.numeric()};
    for (const Reading& reading : readings) inputs.push_back(reading(x));
    return tower(concat(inputs, 1));
  }

 private:
  static Fields other_fields(const Schema& schema) {
    Fields others = schema.categorical() + schema.crosses();
    for (const Schema::History& history : schema.histories())
      others = others - history.lists - history.candidates;
    return others;
  }

  template <class... Sizes>
  std::vector<Reading> make_readings(const Scope& vars, const Schema& schema, const Settings& settings,
                                     Sizes... sizes) const {
    std::vector<Reading> all;
    for (const Schema::History& history : schema.histories())
      all.emplace_back(vars / "history" / history.lists.names().front(), context, history, settings,
                       sizes...);
    return all;
  }

  Index input_width(const Schema& schema) const {
    Index width = context.width() + schema.numeric_width();
    for (const Reading& reading : readings) width += reading.width();
    return width;
  }
};

}  // namespace shardgrad::ctr
