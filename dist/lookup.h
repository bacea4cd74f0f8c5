#pragma once

// Lookups in variables of any kind. They never assemble a table, and their gradients are IndexedSlices.
//
// In a model's block they read the rows that the step has pulled for the declared ids. Anywhere else they are
// collectives, in which each rank passes its own ids.

#include <optional>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/ragged.h"
#include "shardgrad/dist/variable.h"

namespace shardgrad {

/// Positions [begin, end) of the rows of a two-dimensional variable.
struct Columns {
  Index begin;
  Index end;
};

struct LookupOptions {
  /// Longer rows are scaled down to this L2 norm as they are returned; the variable is left alone.
  std::optional<double> max_norm;
  /// Only a part of each row, which lets one table serve, say, an FM's factors and its linear weights.
  std::optional<Columns> columns;
};

/// The result has the shape of `ids` followed by that of a row. An id outside a fixed variable is an error.
Var embedding_lookup(const AnyVariable& variable, const Tensor& ids, const LookupOptions& options = {});

/// `embedding_lookup` summed over the last axis of `ids`, in one pass.
Var embedding_lookup_sum(const AnyVariable& variable, const Tensor& ids, const LookupOptions& options = {});

/// The gradient of some rows of a variable.
struct SparseGradient {
  AnyVariable variable;
  IndexedSlices slices;
};

/// A lookup together with what it trains.
struct TrainableLookup {
  Var output;
  AnyVariable variable;
  Tensor ids;  ///< distinct, in order of first appearance
  Var rows;    ///< of those ids, as stored

  /// After `tape.backward`. `Optimizer::apply` takes it.
  SparseGradient gradient(const Tape& tape) const { return {variable, {ids, tape.gradient(rows)}}; }
};
TrainableLookup embedding_lookup_trainable(const AnyVariable& variable, const Tensor& ids,
                                           const LookupOptions& options = {});

struct BagOptions {
  Var weights;  ///< one for each entry, and differentiable; ones if undefined
  Combiner combiner = Combiner::mean;
  std::optional<double> max_norm;
  std::optional<Columns> columns;
};

/// One pooled row for each bag; zeros for an empty one.
Var embedding_lookup_sparse(const AnyVariable& variable, const Ragged& bags, const BagOptions& options = {});

/// First drops negative ids (of a fixed variable) and, unless the combiner is `sum`, entries of weight ≤ 0.
/// A bag that is then empty gives zeros, or the row of `default_id`.
Var safe_embedding_lookup_sparse(const AnyVariable& variable, const Ragged& bags,
                                 const BagOptions& options = {}, std::optional<Index> default_id = {});

namespace detail {
class Requests;
}

/// Takes the ids that a block will look up, so that one exchange can fetch them all beforehand. Every
/// declared row counts as used. Looking up the very tensor that was declared is fastest.
class Declaration {
 public:
  Declaration(detail::Requests& requests, Index block) : requests_(&requests), block_(block) {}

  void add(const AnyVariable& variable, const Tensor& ids) const;
  /// Leaves out the negative ids that a safe lookup in a fixed variable would drop.
  void add(const AnyVariable& variable, const Ragged& bags) const;

 private:
  detail::Requests* requests_;
  Index block_;
};

}  // namespace shardgrad
