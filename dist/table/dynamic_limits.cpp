// Admission and eviction. Every decision is a function of keys, counts and steps, never of who owns what.

#include <bit>
#include <numeric>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/table/dynamic_table.h"

namespace shardgrad::detail {
namespace {

using Entry = KeyIndex::Entry;

constexpr Index kStepsBetweenFaults = 24;
// Set in a count of uses while eviction runs, on the rows of the current step.
constexpr std::uint32_t kInUse = 1U << 31;
constexpr int kDigitBits = 16;
constexpr Index kDigits = Index{1} << kDigitBits;

// The bin that holds the `rank`-th item, counted from 1; `rank` becomes its place within that bin.
Index bin_of_rank(const std::vector<Index>& histogram, Index& rank) {
  Index bin = 0;
  for (; rank > histogram[bin]; ++bin) rank -= histogram[bin];
  return bin;
}

// A collective: the `rank`-th smallest of the keys of all ranks, found a digit at a time.
Index select_key(const Communicator& communicator, std::vector<Index> keys, Index rank) {
  constexpr std::uint64_t kSign = 1ULL << 63;
  std::uint64_t found = 0;
  for (int shift = 64 - kDigitBits; shift >= 0; shift -= kDigitBits) {
    const auto digit = [=](Index key) {
      return static_cast<Index>((static_cast<std::uint64_t>(key) ^ kSign) >> shift) & (kDigits - 1);
    };
    std::vector<Index> histogram(kDigits);
    for (const Index key : keys) ++histogram[digit(key)];
    communicator.sum(histogram);
    const Index chosen = bin_of_rank(histogram, rank);
    std::erase_if(keys, [&](Index key) { return digit(key) != chosen; });
    found |= static_cast<std::uint64_t>(chosen) << shift;
  }
  return static_cast<Index>(found ^ kSign);
}

// Finds the (usage, key) up to which rows go.
class Threshold {
 public:
  Threshold(const Communicator& communicator, std::vector<const KeyIndex*> indexes)
      : communicator_(communicator), indexes_(std::move(indexes)) {}

  // Counts the rows whose usage is below `limit`; the others must stay.
  Index count_candidates(std::uint32_t limit) {
    limit_ = limit;
    // Two passes cover any usage, and one covers those below 2^16.
    low_ = histogram([](std::uint32_t usage) { return std::min<Index>(usage, kDigits); });
    Index total = 0;
    for (const Index count : low_) total += count;
    return total;
  }

  std::pair<std::uint32_t, Index> select(Index rank) const {
    Index place = rank;
    Index usage = bin_of_rank(low_, place);
    if (usage == kDigits) {
      place = rank;
      const Index high =
          bin_of_rank(histogram([](std::uint32_t u) { return Index{u >> kDigitBits}; }), place);
      const auto low_digit = [=](std::uint32_t u) {
        return u >> kDigitBits == high ? u & (kDigits - 1) : kDigits;
      };
      usage = high << kDigitBits | bin_of_rank(histogram(low_digit), place);
    }
    std::vector<std::vector<Index>> tied(indexes_.size());
    parallel_for(std::ssize(indexes_), [&](Index i) {
      indexes_[i]->for_each([&](const Entry& entry) {
        if (entry.usage == usage) tied[i].push_back(unscramble(entry.hash));
      });
    });
    for (std::size_t i = 1; i < tied.size(); ++i)
      tied[0].insert(tied[0].end(), tied[i].begin(), tied[i].end());
    return {static_cast<std::uint32_t>(usage), select_key(communicator_, std::move(tied[0]), place)};
  }

 private:
  template <class Bin>
  std::vector<Index> histogram(Bin bin) const {
    std::vector<std::vector<Index>> counts(indexes_.size(), std::vector<Index>(kDigits + 1));
    parallel_for(std::ssize(indexes_), [&](Index i) {
      indexes_[i]->for_each([&, bins = counts[i].data(), limit = limit_](const Entry& entry) {
        bins[bin(entry.usage)] += entry.usage < limit ? 1 : 0;
      });
    });
    for (std::size_t i = 1; i < counts.size(); ++i)
      std::ranges::transform(counts[0], counts[i], counts[0].begin(), std::plus());
    communicator_.sum(counts[0]);
    return std::move(counts[0]);
  }

  Communicator communicator_;
  std::vector<const KeyIndex*> indexes_;
  std::uint32_t limit_ = 0;
  std::vector<Index> low_;
};

template <class Doomed>
Index erase_rows(RowStore& rows, Doomed doomed) {
  const Index before = rows.index().size();
  rows.index().erase_if([&](const Entry& entry) {
    if (!doomed(entry)) return false;
    rows.release(entry);
    return true;
  });
  return before - rows.index().size();
}

}  // namespace

void DynamicTable::start_step(Stripe& stripe) const {
  const Index step = about.context->step, ttl = options_.limits.ttl_steps;
  if (std::exchange(stripe.step, step) == step) return;
  if (evicts() && step + 1 >= kInUse) fail("variable '{}': eviction is limited to 2^31 steps", about.name);
  // All wait for a stripe that meets a new huge page, so stripes had better meet theirs in the same step.
  if (step % kStepsBetweenFaults == 0) stripe.rows.touch_ahead();
  stripe.used_this_step.clear();
  if (stripe.sketch && !repeats_step()) stripe.sketch->age();
  if (ttl > 0 && step % std::max<Index>(1, ttl / 4) == 0) {
    stripe.counts.evicted +=
        erase_rows(stripe.rows, [&](const Entry& entry) { return step + 1 - entry.usage > ttl; });
  }
}

void DynamicTable::note_use(Stripe& stripe, const Request& request, std::size_t position,
                            std::uint32_t& usage) const {
  if (!ranks_by_frequency()) {
    usage = static_cast<std::uint32_t>(stripe.step + 1);
    return;
  }
  const Index uses = request.occurrences.empty() ? 1 : request.occurrences[position];
  if (usage == 0 || !repeats_step())
    usage = static_cast<std::uint32_t>(std::min<Index>(usage + uses, kInUse - 1));
  stripe.used_this_step.push_back(stripe.hashes[position]);
}

void DynamicTable::admit(Stripe& stripe, Request& request) const {
  std::vector<std::uint32_t>& missing = request.to_create;
  CountSketch& sketch = *stripe.sketch;
  // All are added before any is judged, so that the order of keys does not matter.
  const std::size_t uncounted = repeats_step() ? 0 : missing.size();
  for (std::size_t n = 0; n < uncounted; ++n) {
    if (n + kPrefetchAhead < missing.size()) sketch.prefetch(stripe.hashes[missing[n + kPrefetchAhead]]);
    sketch.add(stripe.hashes[missing[n]], request.occurrences[missing[n]]);
  }
  std::erase_if(missing,
                [&](std::uint32_t i) { return sketch.count(stripe.hashes[i]) < options_.limits.min_count; });
}

void DynamicTable::make_room(std::span<Request> requests) {
  if (!is_bounded()) return;
  Index wanted = local_size();
  for (const Request& request : requests) wanted += std::ssize(request.to_create);
  const Index excess = communicator().sum(wanted) - options_.limits.max_keys;
  if (excess > 0) evict(excess, true);
}

// An optimizer's sums grow with each use of a row, and without them its weights have mostly moved further. So
// usage becomes the top bits of that size, whose order is that of the sizes.
void DynamicTable::guess_usage() {
  constexpr Index kPieceRows = 4096;
  const double initial = slots_.empty() ? 0 : slots_.back().initial;
  for_each_piece({.columns = slots_.size() + 1, .piece_rows = kPieceRows}, [&](const Piece& piece) {
    const Tensor values = piece.columns.back().cast(DType::float32);
    const Index width = values.shape()[1];
    for (const float* row = values.data<float>(); const Index key : piece.ids.span<Index>()) {
      float size = 0;
      for (Index i = 0; i < width; ++i) size += std::abs(*row++ - static_cast<float>(initial));
      const std::uint64_t hash = scramble(key);
      stripes_[local_stripe(sector_of(hash))].rows.index().find(hash)->usage =
          std::bit_cast<std::uint32_t>(std::abs(size)) >> kDigitBits;
    }
  });
}

// Makes counts or steps of those guesses, in the same order, so that later evictions follow it too.
void DynamicTable::settle_usage() {
  std::vector<Index> up_to(kDigits);
  for (const Stripe& stripe : stripes_)
    stripe.rows.index().for_each([&](const Entry& entry) { ++up_to[entry.usage]; });
  communicator().sum(up_to);
  std::partial_sum(up_to.begin(), up_to.end(), up_to.begin());
  const Index rows = up_to.back(), step = about.context->step;
  for (Stripe& stripe : stripes_) {
    std::vector<std::uint64_t> hashes;
    stripe.rows.index().for_each([&](const Entry& entry) { hashes.push_back(entry.hash); });
    for (const std::uint64_t hash : hashes) {
      std::uint32_t& usage = stripe.rows.index().find(hash)->usage;
      const Index below = usage == 0 ? 0 : up_to[usage - 1];
      // Counts follow Zipf's law. A guess must not make a row old enough to expire.
      usage =
          static_cast<std::uint32_t>(ranks_by_frequency() ? std::min<Index>(rows / (rows - below), kDigits)
                                     : options_.limits.ttl_steps > 0 ? step
                                                                     : step - step * (rows - below) / rows);
    }
  }
}

void DynamicTable::finish_loading(UsageIs usage) {
  if (!is_bounded()) return;
  const Index excess = communicator().sum(local_size()) - options_.limits.max_keys;
  if (usage == UsageIs::to_guess) communicator().together([&] { guess_usage(); });
  if (excess > 0) evict(excess, false);
  if (usage == UsageIs::to_guess) settle_usage();
  if (excess <= 0 || usage == UsageIs::known || (usage == UsageIs::to_guess && !slots_.empty())) return;
  warn(
      advice("variable '{}' may hold only {} keys, so {} of the loaded rows were dropped, though nothing "
             "tells how they are used; raise `max_keys` to keep them",
             about.name, options_.limits.max_keys, excess));
}

void DynamicTable::evict(Index needed, bool in_step) {
  const auto mark_rows_in_use = [&](std::uint32_t mark) {
    for (Stripe& stripe : stripes_) {
      for (const std::uint64_t hash : stripe.used_this_step) {
        if (Entry* entry = stripe.rows.index().find(hash)) entry->usage = (entry->usage & ~kInUse) | mark;
      }
    }
  };
  std::vector<const KeyIndex*> indexes;
  indexes.reserve(stripes_.size());
  for (const Stripe& stripe : stripes_) indexes.push_back(&stripe.rows.index());

  const Index capacity = options_.limits.max_keys;
  mark_rows_in_use(kInUse);
  Threshold threshold(communicator(), indexes);
  const Index candidates = threshold.count_candidates(
      ranks_by_frequency() || !in_step ? kInUse : static_cast<std::uint32_t>(about.context->step + 1));
  if (candidates >= needed) {
    // Freeing more than is needed spreads the cost of the scans over many steps.
    const auto last = threshold.select(in_step ? std::min(candidates, needed + capacity / 8) : needed);
    parallel_for(std::ssize(stripes_), [&](Index i) {
      stripes_[i].counts.evicted += erase_rows(stripes_[i].rows, [&](const Entry& entry) {
        return entry.usage < last.first ||
               (entry.usage == last.first && unscramble(entry.hash) <= last.second);
      });
    });
  }
  mark_rows_in_use(0);
  if (candidates < needed) {
    refuse<TableFull>("variable '{}': one step uses {} keys, but it may hold only {}; raise `max_keys`",
                      about.name, capacity + needed - candidates, capacity);
  }
}

}  // namespace shardgrad::detail
