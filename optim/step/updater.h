#pragma once

#include "shardgrad/dist/exchange/tree_sum.h"
#include "shardgrad/dist/exchange/working_set.h"
#include "shardgrad/dist/table/step_counter.h"
#include "shardgrad/optim/optimizer.h"
#include "shardgrad/optim/rule.h"
#include "shardgrad/optim/step/replicated_gradients.h"

namespace shardgrad::detail {

/// When the gradient's norm, which costs a pass and a collective, is computed.
enum class Norm : std::uint8_t { always, if_clipped };

/// The filter that `named` makes.
struct NamePattern {
  std::string pattern;
  bool operator()(const AnyVariable& variable) const;
};

/// The push half of a step: adds the blocks' gradients in their fixed order, agrees that all are finite, and
/// updates.
class Updater {
 public:
  /// Gives the store's variables their slots.
  Updater(VariableStore store, Rule rule, OptimizerOptions options);

  const VariableStore& store() const { return store_; }
  /// Before every update, since variables may have been added or restored in between.
  void prepare();
  Index number() const { return number_; }
  bool updates(const Table& table) const { return plan_of(table) != nullptr; }
  Index steps() const { return counter_.steps(); }
  void measure_next() { wants_norms_ = true; }
  const std::map<std::string, double>& norms() const { return norms_; }
  /// Plans an update, once the gradients are complete. Returns what `apply` needs summed over ranks.
  std::vector<Index> uses(const WorkingSet& set, const ReplicatedGradients& replicated,
                          bool has_loss_on_tape);

  /// A collective. `set` holds the gradients of distributed tables, and `replicated` the others.
  /// Returns the gradient's norm, or 0 if it was not computed.
  double apply(WorkingSet& set, const ReplicatedGradients& replicated, std::span<const Index> uses,
               Norm wanted);

 private:
  // Rows of one table that one thread checks and updates.
  struct Work {
    Table* table;
    int stripe;
    RowNumbers rows;
    RowView gradients;
    RowNumbers gradient_rows;
    std::span<const Index> ids;  // of a distributed table
    bool finite = true;
  };
  struct Plan {
    Table* table;
    std::size_t group;
    std::vector<std::size_t> columns;
    bool has_gradient = false;  // on any rank
  };

  void report_unused() const;
  void count_step() const;
  // Null for a table that it does not update.
  const Plan* plan_of(const Table& table) const;
  void add_dense_work(Table& table, std::byte* gradient);
  void add_sparse_work(Table& table, const IndexedSlices& gradient);

  void sum_replicated(WorkingSet& set, const ReplicatedGradients& replicated, std::span<const Index> uses);
  void require_finite() const;
  double norm();
  bool takes_whole(const Table& table) const {
    return options_.groups[plan_of(table)->group].rule.takes_matrices();
  }
  void update(const Work& work, double scale, Index step) const;

  VariableStore store_;
  OptimizerOptions options_;  // its last group takes every variable
  Index number_;
  StepCounter counter_;
  double rate_factor_ = 1;
  Index plan_hash_ = 0;  // of all that must be the same on the ranks in this update
  bool has_reported_ = false, wants_norms_ = false;
  std::map<std::string, double> norms_;
  std::vector<Plan> plans_;
  TreeSum tree_;
  std::vector<Work> work_;
  std::vector<std::uint32_t> counting_;  // 0, 1, 2...
  std::vector<Tensor> held_;             // what `work_` points into
};

/// g = scale g + l2 w, in place: clipping and L2 regularisation, ahead of any rule.
void adjust_gradients(const RowBatch& batch, double scale, double l2);

}  // namespace shardgrad::detail
