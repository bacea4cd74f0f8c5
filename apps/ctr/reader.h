#pragma once

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/model.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::ctr {

/// The trainer's way from files to blocks, for a loop of your own: it infers the columns, encodes and
/// shuffles. A step gets the same blocks as in train_ctr, on any number of ranks. All but the accessors are
/// collectives.
class Reader {
 public:
  /// For ids that a model looks up without an `Embedding`.
  using Declare = std::function<void(const Block&, const Declaration&)>;

  /// Of `config` it takes `data`, `columns`, the tables' shape in `model`, the batch and block sizes, `seed`,
  /// `no_shuffle` and `holdout`. To resume, pass the checkpoint's metadata: other data or settings are then
  /// an error.
  Reader(const VariableStore& store, const Dataset& data, const TrainConfig& config = {},
         const Metadata& saved = {});
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  /// Make the model from it, in the same store, before the first batch.
  const Schema& schema() const;
  Index steps_per_epoch() const;

  /// The batch of the store's next step. A bad row throws, unless `skip_bad_rows` allows it.
  PreparedBatch<Block> batch(BlockStep& step, const Declare& declare = {});

  /// Visits other data in order, or the held-out rows if `data` is empty, in batches that can only be
  /// evaluated.
  void scan(BlockStep& step, const Dataset& data,
            const std::function<void(const PreparedBatch<Block>&)>& visit, const Declare& declare = {}) const;

  /// To save with the variables. `Predictor::of` can then load them.
  Metadata metadata() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardgrad::ctr
