#pragma once

#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/dist/exchange/reduce_plan.h"
#include "shardgrad/dist/exchange/request_format.h"

namespace shardgrad::detail {

/// A stripe's distinct rows, and where the sum of each one's gradients is.
struct TouchedRows {
  RowNumbers rows;
  RowNumbers gradient_rows;
  std::span<const Index> ids;
  bool finite = true;
};

/// The side of an owner or a relay in a step, for one stripe of one table. Several runs may ask for an id:
/// its row is looked up once, copied to each, and updated with the sum of their gradients.
class StripeServer {
 public:
  void clear() { runs_.clear(); }
  /// Runs are added in block order.
  void add(const IdRun& run) { runs_.push_back(run); }

  /// Fills in the distinct ids of all runs.
  void write_request(Request& request);
  /// Copies the rows that were located for `request` to the places of all ids.
  void copy_rows(const Request& request, const RowView& stored, const RowView& values);
  /// Adds each id's gradients into the place where it first appears, and returns those places.
  RowNumbers add_gradients(const RowView& gradients, bool by_tree);
  /// The same for an owner. Leaves out the keys of a dynamic table that have no row.
  TouchedRows sum_gradients(const Request& request, const RowView& gradients, const Table& table,
                            bool by_tree);

 private:
  void plan_reductions(bool by_tree);
  bool all_finite_in(const RowView& gradients) const;

  std::vector<IdRun> runs_;
  Deduplicator distinct_;
  std::vector<std::uint32_t> numbers_;  // of each id of each run, among the distinct ones; unused for one run

  // Buffers, kept to avoid allocation.
  std::vector<std::uint32_t> stored_rows_;                // of each id of each run
  std::vector<std::uint32_t> sum_places_, touched_rows_;  // of each distinct id
  ReducePlan reductions_;
  std::vector<Index> touched_ids_;
};

}  // namespace shardgrad::detail
