#pragma once

#include <optional>

#include "shardgrad/apps/ctr/block.h"
#include "shardgrad/apps/ctr/schema.h"
#include "shardgrad/dist/layers.h"
#include "shardgrad/dist/lookup.h"

namespace shardgrad::ctr {

struct EmbeddingOptions {
  Index dim = 0;  ///< --dim if 0
  /// Keeps one more weight in each row, for `linear`. That is cheaper than a second table.
  bool linear = false;
  Initializer initializer = init::uniform(-0.01, 0.01);
};

/// A vector for each value of some fields, all in one table called `table`, which follows the trainer's
/// flags. A list gives the mean of its vectors, or in a sparse file their weighted sum. The layer declares
/// its own ids.
///
/// Results hold the single-valued fields first, then the lists, then those with pretrained vectors.
class Embedding {
 public:
  Embedding(const Scope& vars, const Fields& fields, const EmbeddingOptions& options = {});
  /// Uses an existing float32 table [rows or ?, dim]. Keys are hashed into the rows of a fixed one.
  Embedding(const AnyVariable& table, const Fields& fields);

  /// [examples, fields, dim]
  Var operator()(const Block& x) const;
  /// The sum over the fields, [examples, dim].
  Var sum(const Block& x) const { return summed(x, {0, dim_}); }
  /// The sum of the fields' linear weights, [examples, 1].
  Var linear(const Block& x) const;

  struct Sequence {
    Var vectors;  ///< [examples, longest list, dim], padded with zeros
    Tensor mask;  ///< [examples, longest list]: 1 for an entry, 0 for padding
  };
  /// The vectors of a layer over one list field, not pooled.
  Sequence sequence(const Block& x) const;

  Index dim() const { return dim_; }
  Index fields() const { return fields_; }
  Index width() const { return fields_ * dim_; }
  /// Of the fields without pretrained vectors.
  const AnyVariable& table() const { return table_; }

 private:
  struct Part {
    std::size_t group;
    std::optional<Dense> projection;  // of pretrained vectors
  };

  void add_part(const Fields& all, const AnyVariable& table, const std::vector<detail::Field>& fields,
                std::optional<Dense> projection);
  static void append_vectors(const Block& x, const Part& part, Columns columns, bool summed,
                             std::vector<Var>& pieces);
  Var summed(const Block& x, Columns columns) const;

  AnyVariable table_;
  Index dim_;
  Index fields_;
  std::vector<Part> parts_;
};

}  // namespace shardgrad::ctr
