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
  /// Leaves the fields of --field-dim at their widths, for `flat`, `entries` and `sequence`. Otherwise a
  /// dense layer takes them to `dim`.
  bool keeps_widths = false;
};

struct SequenceOptions {
  Index longest = 0;          ///< takes only so many of the last entries; all if 0
  bool newest_first = false;  ///< so that a position is an entry's age, however long the list is
};

/// A vector for each value of some fields, all in one table called `table`, which follows the trainer's
/// flags. A list gives the mean of its vectors, or in a sparse file their weighted sum. The layer declares
/// its own ids.
///
/// Results hold the fields in the order in which they were named.
class Embedding {
 public:
  Embedding(const Scope& vars, const Fields& fields, const EmbeddingOptions& options = {});
  /// Uses an existing float32 table [rows or ?, dim]. Keys are hashed into the rows of a fixed one.
  Embedding(const AnyVariable& table, const Fields& fields);

  /// A layer over other fields that uses this one's tables, so that fields that share ids get the same
  /// vectors. Call it while the model is made.
  Embedding with(const Fields& fields) const;

  /// [examples, fields, dim]
  Var operator()(const Block& x) const;
  /// The fields' vectors side by side, [examples, width].
  Var flat(const Block& x) const;
  /// The sum over the fields, [examples, dim].
  Var sum(const Block& x) const { return summed(x, false); }
  /// The sum of the fields' linear weights, [examples, 1].
  Var linear(const Block& x) const;

  // These two are for a layer over lists alone, and do not pool. Several lists are lined up at their ends,
  // with their vectors side by side, and zeros where one has no entry.

  struct Entries {
    Var vectors;                ///< [entries, width], example by example
    std::vector<Index> splits;  ///< as `pool_bags` takes them
    Tensor examples;            ///< [entries]: whose each is, for `gather`
  };
  Entries entries(const Block& x) const;

  struct Sequence {
    Var vectors;  ///< [examples, longest list, width], padded with zeros
    Tensor mask;  ///< [examples, longest list]: 1 for an entry, 0 for padding
  };
  Sequence sequence(const Block& x) const { return sequence(x, {}); }
  Sequence sequence(const Block& x, const SequenceOptions& options) const;

  Index dim() const { return dim_; }
  Index fields() const { return fields_; }
  Index width() const { return width_; }
  /// Of the fields without pretrained vectors or a width of their own.
  const AnyVariable& table() const { return table_; }

 private:
  // Where some fields' vectors come from.
  struct FieldTable {
    AnyVariable table;
    Index dim;  // after any projection, and without a linear weight
    std::optional<Dense> projection;
  };
  struct OwnTables;
  // The fields that are looked up together, as one of the features' groups.
  struct Lookup {
    std::size_t group;
    FieldTable source;
  };

  void add_fields(const Fields& fields);
  const FieldTable& own_table(const std::string& owner, detail::Features& features);
  static void append_vectors(const Block& x, const Lookup& lookup, Columns columns, bool summed,
                             std::vector<Var>& pieces);
  void require_one_width(std::string_view call) const;
  Var summed(const Block& x, bool linear_weights) const;

  AnyVariable table_;
  std::string name_;
  Index dim_;
  Index fields_ = 0;
  Index width_ = 0;
  std::shared_ptr<OwnTables> own_tables_;  // null for an existing table
  std::vector<Lookup> lookups_;
};

}  // namespace shardgrad::ctr
