#include "shardgrad/optim/block_step.h"

#include <cmath>
#include <numeric>

#include "shardgrad/autograd/ops/tape_access.h"
#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/comm/block_scope.h"
#include "shardgrad/dist/comm/overlapped_work.h"
#include "shardgrad/dist/exchange/observations.h"
#include "shardgrad/optim/step/updater.h"

namespace shardgrad {

using detail::Phase;
using detail::PhaseTimer;
using detail::RoutedBatch;
using detail::TapeAccess;

namespace {

constexpr Index kMostBlocks = Index{1} << 24;

// This rank's, until all have heard of them.
struct Failures {
  std::exception_ptr serving, computing;
};

// One number might be a mean as well as a sum, and more than one for each example comes of a broadcast.
void require_each_or_sum(const Tape& tape, const Var& losses, Index examples) {
  if (!losses.defined()) fail("the loss of a block is undefined");
  const Index size = losses.value().size();
  if (size == examples ||
      (size == 1 && (!TapeAccess::holds(tape, losses) || TapeAccess::is_result_of(tape, losses, "sum"))))
    return;
  fail(
      "the loss of a block of {} examples has shape {}; return one value for each example, or sum() of "
      "those, and the step takes the mean",
      examples, to_string(losses.shape()));
}

double sum_in_order(const Var& losses) {
  const Tensor values = losses.value().cast(DType::float64);
  return std::accumulate(values.span<double>().begin(), values.span<double>().end(), 0.0);
}

}  // namespace

struct BlockStep::State {
  VariableStore store;
  Precision precision;
  detail::WorkingSet rows;
  std::vector<std::vector<detail::Observation>> observations;  // by block
  detail::Requests no_requests;  // carries the votes of a rank whose batch has failed
  std::vector<std::weak_ptr<RoutedBatch>> unread;
  std::vector<std::shared_ptr<detail::Requests>> requests;  // of live batches, and spare ones

  std::shared_ptr<detail::Requests> spare_requests() {
    const auto spare = std::ranges::find_if(requests, [](const auto& each) { return each.use_count() == 1; });
    return spare != requests.end() ? *spare : requests.emplace_back(std::make_shared<detail::Requests>());
  }

  bool prepare_some() {
    std::erase_if(unread, [](const auto& batch) { return batch.expired() || !batch.lock()->read; });
    if (unread.empty()) return false;
    unread.front().lock()->advance(thread_count());
    return true;
  }

  // Sends the ids, and with them all that is agreed on before rows move. Returns the batch's examples on all
  // ranks.
  Index ask(RoutedBatch& batch, const Ballot& ballot) {
    const Communicator& communicator = store.communicator();
    batch.finish();
    const bool is_stale = !batch.requests || batch.requests->tables() != detail::distributed_tables(store);
    const bool has_failed = batch.failure || is_stale;
    const Index blocks = batch.shape.blocks;
    std::vector<Index> votes = ballot.counts;
    votes.insert(votes.end(),
                 {has_failed ? 1 : 0, std::accumulate(batch.sizes.begin(), batch.sizes.end(), Index{0}),
                  blocks, blocks * blocks});
    if (has_failed) no_requests.begin(*store.state()->context, {}, blocks);
    rows.ask(*store.state()->context, has_failed ? no_requests : *batch.requests, votes);

    if (ballot.decide) ballot.decide(std::span(votes).first(ballot.counts.size()));
    const std::span<const Index> own = std::span(votes).subspan(ballot.counts.size());
    const Index failures = own[0], examples = own[1], block_sum = own[2], block_squares = own[3];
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

  // Fetches the rows, and runs the blocks.
  Failures run_blocks(const RoutedBatch& batch, detail::Access access,
                      const std::function<void(Index)>& work) {
    observations.assign(batch.sizes.size(), {});
    Failures failures{.serving = rows.fetch(access)};
    if (failures.serving) return failures;
    const PhaseTimer timer(Phase::compute);
    try {
      parallel_for(std::ssize(batch.sizes), [&](Index i) {
        const detail::BlockScope scope(rows, i, access == detail::Access::train ? &observations[i] : nullptr);
        const PrecisionScope products(precision);
        work(i);
      });
    } catch (...) {
      failures.computing = std::current_exception();
    }
    return failures;
  }

  // Runs the blocks of a step that has failed again, and this time looks at every value.
  std::string first_cause(const RoutedBatch& batch, const std::function<Var(Index)>& run_block) {
    std::vector<std::string> causes(batch.sizes.size());
    parallel_for(std::ssize(causes), [&](Index i) {
      if (batch.sizes[i] == 0) return;
      const detail::BlockScope scope(rows, i);
      const PrecisionScope products(precision);
      detail::Trace trace(detail::Trace::Of::values);
      const Var losses = run_block(i);
      causes[i] = trace.cause(losses.value());
    });
    std::erase(causes, "");
    return causes.empty() ? "" : causes.front();
  }

  // The one vote after the blocks have run, which also sums `counts`.
  void agree_on(const Failures& failures, std::vector<Index>& counts) const {
    const Communicator& communicator = store.communicator();
    counts.push_back(failures.serving || failures.computing ? 1 : 0);
    communicator.sum(counts);
    if (counts.back() > 0) {
      // A block may have failed only because another rank had no rows for it.
      detail::agree_on(communicator, failures.serving);
      detail::agree_on(communicator, failures.computing);
    }
    counts.pop_back();
  }
};

BlockStep::BlockStep(const VariableStore& store, Precision precision)
    : state_(std::make_unique<State>(State{store, precision})) {}
BlockStep::BlockStep(BlockStep&&) noexcept = default;
BlockStep& BlockStep::operator=(BlockStep&&) noexcept = default;
BlockStep::~BlockStep() = default;

Random BlockStep::random(Index step, Index block) const {
  return state_->store.state()->context->random.fork("blocks").fork(step).fork(block);
}

void BlockStep::begin(const BatchShape& shape, const std::shared_ptr<RoutedBatch>& batch) {
  if (shape.blocks < 1 || shape.blocks > kMostBlocks || shape.block_size < 1) {
    fail("a batch needs from 1 to {} blocks of at least 1 example, not {} of {}", kMostBlocks, shape.blocks,
         shape.block_size);
  }
  const Communicator& communicator = state_->store.communicator();
  const auto [first, end] = detail::blocks_of(communicator.rank(), communicator.size(), shape.blocks);
  *batch = {.shape = shape,
            .first_block = first,
            .sizes = std::vector<Index>(end - first),
            .requests = state_->spare_requests()};
  batch->requests->begin(*state_->store.state()->context, detail::distributed_tables(state_->store),
                         shape.blocks);
  std::erase_if(state_->unread, [](const auto& each) { return each.expired(); });
  state_->unread.push_back(batch);
}

void RoutedBatch::advance(Index blocks) {
  if (!read) return;
  const PhaseTimer reading(Phase::read);
  const Index first = blocks_read;
  blocks_read = std::min(first + blocks, std::ssize(sizes));
  try {
    parallel_for(blocks_read - first, [&](Index offset) {
      const Index i = first + offset;
      const detail::BlockScope no_rows_yet;
      sizes[i] = read(i, Declaration(*requests, i));
      if (sizes[i] > shape.block_size)
        fail("block {} has {} examples, more than the block size of {}", first_block + i, sizes[i],
             shape.block_size);
    });
    if (blocks_read < std::ssize(sizes)) return;
    const PhaseTimer routing(Phase::route);
    requests->route(shape.is_for_training ? detail::Gradients::wanted : detail::Gradients::none);
  } catch (...) {
    // Thrown here, it would leave the other ranks waiting for this one.
    failure = std::current_exception();
  }
  read = nullptr;
}

StepResult BlockStep::train_routed(RoutedBatch& batch, Optimizer& optimizer,
                                   const std::function<Var(Index)>& loss, const Ballot& ballot) {
  const VariableStore& store = state_->store;
  if (optimizer.updater().store().state() != store.state())
    fail("the optimizer is of another store than the step");
  if (!batch.shape.is_for_training) fail("the batch was prepared only to be evaluated");
  const detail::CallName call("BlockStep::train", {}, optimizer.updater().number());
  const detail::OverlappedWork spare([&] { return state_->prepare_some(); });
  const Index examples = state_->ask(batch, ballot);

  detail::WorkingSet& rows = state_->rows;
  const Random random = store.state()->context->random.fork("tapes").fork(store.step());
  detail::ReplicatedGradients gradients(store, batch.shape.blocks);
  std::atomic<bool> has_loss_on_tape = examples == 0;
  std::vector<double> block_losses(batch.sizes.size());
  const auto tape_of = [&](Index i) {
    return Tape(random, (batch.first_block + i) * batch.shape.block_size, Tape::Checking::unchecked);
  };
  const double share = 1 / static_cast<double>(examples);
  std::vector<detail::Trace::Times> times(detail::profile.times_ops ? batch.sizes.size() : 0);
  const Failures failures = state_->run_blocks(batch, detail::Access::train, [&](Index i) {
    // A block without examples may still have declared ids.
    if (batch.sizes[i] == 0) return rows.zero_gradients(i);
    std::optional<detail::Trace> trace;
    if (!times.empty()) trace.emplace(detail::Trace::Of::times);
    Tape tape = tape_of(i);
    const Var losses = loss(i);
    require_each_or_sum(tape, losses, batch.sizes[i]);
    block_losses[i] = sum_in_order(losses);
    rows.zero_gradients(i);
    if (trace) trace->charge("other code", "", &detail::Trace::Seconds::backward);
    if (TapeAccess::backward(tape, losses, share)) has_loss_on_tape = true;
    if (trace) times[i] = trace->times();
    gradients.add(i, detail::TapeAccess::source_gradients(tape));
  });
  for (const detail::Trace::Times& of_block : times) {
    for (const auto& [op, seconds] : of_block) {
      detail::profile.ops[op][0] += seconds.forward;
      detail::profile.ops[op][1] += seconds.backward;
    }
  }

  const PhaseTimer reducing(Phase::reduce);
  if (!failures.serving && !failures.computing) rows.add_own_gradients();
  detail::ExactSum total;
  for (const double block_loss : block_losses) total.add(block_loss);
  const std::span<Index> loss_words = total.words();
  std::vector<Index> sums(loss_words.begin(), loss_words.end());
  std::ranges::copy(optimizer.updater().uses(rows, gradients, has_loss_on_tape), std::back_inserter(sums));
  state_->agree_on(failures, sums);
  std::copy_n(sums.begin(), loss_words.size(), loss_words.begin());
  try {
    if (!std::isfinite(total.value()))
      fail<NonFiniteError>("the loss is not finite in step {}; nothing was updated", store.step() + 1);
    const detail::NextStates states(*store.state(), state_->observations);
    optimizer.updater().apply(rows, gradients, std::span(sums).subspan(loss_words.size()),
                              detail::Norm::if_clipped);
    states.store();
  } catch (const NonFiniteError& error) {
    if (store.is_half_updated()) throw;
    const std::string cause = state_->first_cause(batch, [&](Index i) {
      Tape tape = tape_of(i);
      Var losses = loss(i);
      TapeAccess::backward(tape, losses, share);
      return losses;
    });
    detail::fail_with_cause(error, cause, store.communicator());
  }
  return {examples, total.value()};
}

void BlockStep::evaluate_routed(RoutedBatch& batch, const std::function<void(Index)>& forward) {
  const detail::CallName call("BlockStep::evaluate", {}, state_->store.state()->context->number);
  state_->ask(batch, {});
  std::vector<Index> no_counts;
  state_->agree_on(state_->run_blocks(batch, detail::Access::read,
                                      [&](Index i) {
                                        if (batch.sizes[i] > 0) forward(i);
                                      }),
                   no_counts);
}

}  // namespace shardgrad
