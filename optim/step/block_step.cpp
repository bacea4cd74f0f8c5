#include "shardgrad/optim/block_step.h"

#include <array>
#include <cmath>
#include <numeric>

#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/optim/step/updater.h"

namespace shardgrad {

using detail::Phase;
using detail::PhaseTimer;
using detail::RoutedBatch;

namespace {

constexpr Index kMostBlocks = Index{1} << 24;

double sum_in_order(const Var& losses) {
  if (!losses.defined()) fail("the loss of a block is undefined");
  const Tensor values = losses.value().cast(DType::float64);
  return std::accumulate(values.span<double>().begin(), values.span<double>().end(), 0.0);
}

}  // namespace

struct BlockStep::State {
  VariableStore store;
  detail::WorkingSet rows;
  std::vector<std::shared_ptr<detail::Requests>> requests;  // of live batches, and spare ones

  std::shared_ptr<detail::Requests> spare_requests() {
    const auto spare = std::ranges::find_if(requests, [](const auto& each) { return each.use_count() == 1; });
    return spare != requests.end() ? *spare : requests.emplace_back(std::make_shared<detail::Requests>());
  }

  // The one vote before rows move. Returns the batch's examples on all ranks.
  Index agree_on(const RoutedBatch& batch) const {
    const Communicator& communicator = store.communicator();
    const bool is_stale = !batch.requests || batch.requests->tables() != detail::distributed_tables(store);
    const Index blocks = batch.shape.blocks;
    std::array<Index, 4> votes{batch.failure || is_stale ? 1 : 0,
                               std::accumulate(batch.sizes.begin(), batch.sizes.end(), Index{0}), blocks,
                               blocks * blocks};
    communicator.sum(votes);
    const auto [failures, examples, block_sum, block_squares] = votes;
    if (failures > 0) {
      communicator.together([&] {
        if (batch.failure) std::rethrow_exception(batch.failure);
        if (is_stale)
          fail("the batch was prepared for another store, or before a table was added; prepare it again");
      });
    }
    // The variance is zero only if all are equal.
    if (detail::Wide(block_sum) * block_sum != detail::Wide(block_squares) * communicator.size())
      fail("the ranks cut the batch into different numbers of blocks; give all the same BatchShape");
    return examples;
  }

  void for_each_block(const RoutedBatch& batch, const std::function<void(Index)>& work) {
    const PhaseTimer timer(Phase::compute);
    store.communicator().together([&] {
      parallel_for(std::ssize(batch.sizes), [&](Index i) {
        const detail::BlockScope scope(rows, i);
        if (batch.sizes[i] > 0) work(i);
      });
    });
  }
};

BlockStep::BlockStep(const VariableStore& store) : state_(std::make_unique<State>(State{store})) {}
BlockStep::BlockStep(BlockStep&&) noexcept = default;
BlockStep& BlockStep::operator=(BlockStep&&) noexcept = default;
BlockStep::~BlockStep() = default;

Random BlockStep::random(Index step, Index block) const {
  return state_->store.state()->context->random.fork("blocks").fork(step).fork(block);
}

RoutedBatch BlockStep::begin(const BatchShape& shape) {
  if (shape.blocks < 1 || shape.blocks > kMostBlocks || shape.block_size < 1) {
    fail("a batch needs from 1 to {} blocks of at least 1 example, not {} of {}", kMostBlocks, shape.blocks,
         shape.block_size);
  }
  const Communicator& communicator = state_->store.communicator();
  const Index first = detail::first_block(communicator.rank(), communicator.size(), shape.blocks);
  const Index end = detail::first_block(communicator.rank() + 1, communicator.size(), shape.blocks);
  RoutedBatch batch{.shape = shape,
                    .first_block = first,
                    .sizes = std::vector<Index>(end - first),
                    .requests = state_->spare_requests()};
  batch.requests->begin(detail::distributed_tables(state_->store), end - first);
  return batch;
}

void BlockStep::route(RoutedBatch& batch, const std::function<Index(Index, const Declaration&)>& read) {
  const PhaseTimer reading(Phase::read);
  try {
    parallel_for(std::ssize(batch.sizes), [&](Index i) {
      const detail::BlockScope no_rows_yet;
      batch.sizes[i] = read(i, Declaration(*batch.requests, i));
      if (batch.sizes[i] > batch.shape.block_size) {
        fail("block {} has {} examples, more than the block size of {}", batch.first_block + i,
             batch.sizes[i], batch.shape.block_size);
      }
      const PhaseTimer routing(Phase::route);
      batch.requests->route(i);
    });
  } catch (...) {
    // Thrown here, it would leave the other ranks waiting for this one.
    batch.failure = std::current_exception();
  }
}

StepResult BlockStep::train_routed(const RoutedBatch& batch, Optimizer& optimizer,
                                   const std::function<Var(Index)>& loss) {
  const VariableStore& store = state_->store;
  if (optimizer.updater().store().state() != store.state())
    fail("the optimizer is of another store than the step");
  const Index examples = state_->agree_on(batch);
  detail::WorkingSet& rows = state_->rows;
  rows.pull(*batch.requests, detail::Access::train);

  const Random random = store.state()->context->random.fork("tapes").fork(store.step());
  detail::ReplicatedGradients gradients(store, batch.shape.blocks);
  std::vector<double> block_losses(batch.sizes.size());
  // A block without examples may still have declared ids.
  for (Index i = 0; i < std::ssize(batch.sizes); ++i) {
    if (batch.sizes[i] == 0) rows.zero_gradients(i);
  }
  state_->for_each_block(batch, [&](Index i) {
    Tape tape(random, (batch.first_block + i) * batch.shape.block_size);
    const Var losses = loss(i);
    block_losses[i] = sum_in_order(losses);
    rows.zero_gradients(i);
    tape.backward(losses, 1 / static_cast<double>(examples));
    gradients.add(i, detail::TapeAccess::source_gradients(tape));
  });

  detail::ExactSum total;
  for (const double block_loss : block_losses) total.add(block_loss);
  store.communicator().sum(total.words());
  if (!std::isfinite(total.value()))
    fail<NonFiniteError>("the loss is not finite in step {}; nothing was updated", store.step() + 1);
  optimizer.updater().apply(rows, gradients, detail::Norm::if_clipped);
  return {examples, total.value()};
}

void BlockStep::evaluate_routed(const RoutedBatch& batch, const std::function<void(Index)>& forward) {
  state_->agree_on(batch);
  state_->rows.pull(*batch.requests, detail::Access::read);
  state_->for_each_block(batch, forward);
}

}  // namespace shardgrad
