#pragma once

// The step that gives the same bits on any number of ranks and threads.
//
// A batch is cut into numbered blocks, and ranks take runs of whole blocks. Each block runs on one thread
// with a tape of its own, and gradients are added in an order that depends on block numbers alone. So if what
// a block holds depends only on the step and its number, so does the model:
//
//     BlockStep step(store);
//     auto batch = step.prepare({.blocks = 8, .block_size = 128}, [&](Index block, const Declaration& ids) {
//       Ratings ratings = read_ratings(store.step(), block);
//       ids.add(users, ratings.users);
//       return ratings;
//     });
//     step.train(batch, optimizer, [&](const Ratings& ratings) {
//       return squared_error(sum(embedding_lookup(users, ratings.users), {1}), ratings.stars);
//     });

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "shardgrad/core/parallel.h"
#include "shardgrad/core/precision.h"
#include "shardgrad/core/random.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad {

/// The same on every rank. Neither may depend on the number of ranks or threads.
struct BatchShape {
  Index blocks;
  /// The most examples in a block. Dropout numbers the examples of block b from b × block_size.
  Index block_size;
  /// If false, the batch can only be evaluated, and is prepared faster.
  bool is_for_training = true;
};

/// Over all ranks.
struct StepResult {
  Index examples = 0;
  double loss_sum = 0;

  double mean_loss() const { return examples > 0 ? loss_sum / static_cast<double>(examples) : 0; }
};

/// Counts that the ranks add up in a step's first message, which saves a collective of their own.
struct Ballot {
  std::vector<Index> counts;  ///< as many on every rank
  /// Gets the sums before any row is touched. It may call collectives, and throw on all ranks to cancel the
  /// step.
  std::function<void(std::span<const Index> sums)> decide;
};

namespace detail {

/// What a step keeps of a prepared batch, whatever the type of its blocks. An index counts this rank's
/// blocks.
struct RoutedBatch {
  /// Reads up to so many more blocks, and after the last routes their ids.
  void advance(Index blocks);
  void finish() { advance(shape.blocks); }

  BatchShape shape{};
  Index first_block = 0;
  std::vector<Index> sizes;
  std::shared_ptr<Requests> requests;
  std::exception_ptr failure;
  std::function<Index(Index, const Declaration&)> read;  ///< returns the size; empty once all are read
  Index blocks_read = 0;
};

}  // namespace detail

/// This rank's blocks of one batch, with the ids that they will look up. It holds no weights, so it stays
/// valid while other batches train, and can be used more than once. Copies share it.
template <class Block>
class PreparedBatch {
 public:
  std::span<const Block> blocks() const {
    routed_->finish();
    return *blocks_;
  }
  const BatchShape& shape() const { return routed_->shape; }
  /// The number of `blocks()[0]` within the batch.
  Index first_block() const { return routed_->first_block; }

 private:
  friend class BlockStep;

  std::shared_ptr<detail::RoutedBatch> routed_ = std::make_shared<detail::RoutedBatch>();
  // Freeing many blocks on one thread would be much of a step's serial time.
  std::shared_ptr<std::vector<Block>> blocks_{
      new std::vector<Block>(), [](std::vector<Block>* blocks) {
        detail::parallel_for_small(std::ssize(*blocks), [=](Index i) { (*blocks)[i] = Block(); });
        delete blocks;
      }};
};

/// Runs batches on a store's variables. One thread at a time may use it.
///
/// The functions that it is given run for several blocks at once. They may not call a collective, and may
/// look up only the ids that their block has declared. If one throws on any rank, `train` or `evaluate`
/// throws on every rank, and no weight has moved.
class BlockStep {
 public:
  /// `precision` is that of the blocks' matrix products.
  explicit BlockStep(const VariableStore& store, Precision precision = Precision::float32);
  BlockStep(BlockStep&&) noexcept;
  BlockStep& operator=(BlockStep&&) noexcept;
  ~BlockStep();

  /// Calls `read(block_number, declaration)` for each of this rank's blocks. That returns the block: any type
  /// that has a default constructor and whose `size()` is its number of examples, which may be 0.
  ///
  /// This is local work and no collective, so a batch may be prepared any number of steps ahead.
  template <class Read, class Block = std::invoke_result_t<const Read&, Index, const Declaration&>>
  PreparedBatch<Block> prepare(const BatchShape& shape, const Read& read) {
    PreparedBatch<Block> batch = prepare_later(shape, std::cref(read));
    batch.routed_->finish();
    return batch;
  }

  /// The same, but it returns at once. The blocks are read whenever `train` waits for another rank, and at
  /// the latest when the batch is used. So `read` is copied, and what it refers to must live as long.
  template <class Read, class Block = std::invoke_result_t<const Read&, Index, const Declaration&>>
  PreparedBatch<Block> prepare_later(const BatchShape& shape, Read read) {
    PreparedBatch<Block> batch;
    begin(shape, batch.routed_);
    batch.blocks_->resize(batch.routed_->sizes.size());
    batch.routed_->read = [read = std::move(read), blocks = batch.blocks_, first = batch.first_block()](
                              Index i, const Declaration& ids) {
      (*blocks)[i] = read(first + i, ids);
      return static_cast<Index>((*blocks)[i].size());
    };
    return batch;
  }

  /// A collective that fetches the rows, calls `loss(block)` on a tape for each block with examples, and
  /// updates once. `loss` returns a loss for each example, or `sum` of those; the gradient is that of the
  /// mean over the batch. Throws a `NonFiniteError` instead of applying a loss or gradient that is not
  /// finite.
  template <class Block, class Loss>
  StepResult train(const PreparedBatch<Block>& batch, Optimizer& optimizer, const Loss& loss,
                   const Ballot& ballot = {}) {
    return train_routed(
        *batch.routed_, optimizer, [&](Index i) -> Var { return loss((*batch.blocks_)[i]); }, ballot);
  }

  /// A collective that changes nothing and creates no rows. Returns `forward(block)` for each of this rank's
  /// blocks, or a default value for one without examples.
  template <class Block, class Forward, class Result = std::invoke_result_t<const Forward&, const Block&>>
  std::vector<Result> evaluate(const PreparedBatch<Block>& batch, const Forward& forward) {
    static_assert(!std::is_same_v<Result, bool>, "threads cannot fill a std::vector<bool> together");
    std::vector<Result> results(batch.blocks_->size());
    evaluate_routed(*batch.routed_, [&](Index i) { results[i] = forward((*batch.blocks_)[i]); });
    return results;
  }

  /// A stream for such things as a block's sampled negatives. It depends on the store's seed and the
  /// arguments.
  Random random(Index step, Index block) const;

 private:
  struct State;

  // In these, an index counts this rank's blocks.
  void begin(const BatchShape& shape, const std::shared_ptr<detail::RoutedBatch>& batch);
  StepResult train_routed(detail::RoutedBatch& batch, Optimizer& optimizer,
                          const std::function<Var(Index)>& loss, const Ballot& ballot);
  void evaluate_routed(detail::RoutedBatch& batch, const std::function<void(Index)>& forward);

  std::unique_ptr<State> state_;
};

}  // namespace shardgrad
