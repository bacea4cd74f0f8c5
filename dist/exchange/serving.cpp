#include "shardgrad/dist/exchange/serving.h"

#include <numeric>
#include <utility>

#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/rows.h"

namespace shardgrad::detail {

void StripeServer::write_request(Request& request) {
  if (runs_.size() == 1) {
    request.ids = runs_[0].ids;
    request.occurrences.assign(runs_[0].occurrences.begin(), runs_[0].occurrences.end());
    return;
  }
  Index total = 0;
  for (const IdRun& run : runs_) total += std::ssize(run.ids);
  distinct_.reset(total);
  request.occurrences.clear();
  std::uint32_t* numbers = at_least(numbers_, total);
  for (const IdRun& run : runs_) {
    distinct_.add(run.ids, numbers);
    if (!run.occurrences.empty()) request.occurrences.resize(distinct_.size());
    for (std::size_t i = 0; i < run.occurrences.size(); ++i)
      request.occurrences[numbers[i]] += run.occurrences[i];
    numbers += run.ids.size();
  }
  request.ids = distinct_.keys();
}

void StripeServer::copy_rows(const Request& request, const RowView& stored, const RowView& values) {
  if (runs_.size() == 1) return gather_rows(stored, request.rows, values.row(runs_[0].place));
  const std::uint32_t* numbers = numbers_.data();
  for (std::size_t r = 0; r < runs_.size(); ++r) {
    const std::size_t count = runs_[r].ids.size();
    std::uint32_t* rows = at_least(stored_rows_, count);
    std::transform(numbers, numbers + count, rows,
                   [all = request.rows.data()](std::uint32_t number) { return all[number]; });
    gather_rows(stored, {rows, count}, values.row(runs_[r].place));
    numbers += count;
  }
}

// Ids are numbered in order of first appearance, so one is new exactly when its number is the count of those
// seen so far. That cannot be predicted, so the loop has no branch: it writes each place to both lists, and
// advances only the one to which it belongs. Both have a spare entry for that.
void StripeServer::plan_reductions(bool by_tree) {
  std::size_t entries = 0;
  for (const IdRun& run : runs_) entries += run.ids.size();
  const std::size_t repeats = entries - distinct_.size();
  sum_places_.resize(distinct_.size() + 1);
  reductions_.from.resize(repeats + 1);
  reductions_.to.resize(repeats + 1);
  std::uint32_t* first_places = sum_places_.data();
  std::uint32_t* repeat_places = reductions_.from.data();
  std::uint32_t* repeat_numbers = reductions_.to.data();

  std::vector<std::pair<std::size_t, std::size_t>> counts_after;  // of each run: ids seen, and repeats
  std::size_t seen = 0, repeated = 0;
  const std::uint32_t* numbers = numbers_.data();
  for (std::size_t r = 0; r < runs_.size(); ++r) {
    const auto start = static_cast<std::uint32_t>(runs_[r].place);
    for (std::uint32_t i = 0, count = runs_[r].ids.size(); i < count; ++i) {
      const std::uint32_t number = *numbers++;
      const auto is_first = static_cast<std::size_t>(number == seen);
      first_places[seen] = start + i;
      repeat_places[repeated] = start + i;
      repeat_numbers[repeated] = number;
      seen += is_first;
      repeated += 1 - is_first;
    }
    counts_after.emplace_back(seen, repeated);
  }
  sum_places_.pop_back();
  reductions_.from.pop_back();
  reductions_.to.pop_back();
  if (!by_tree || runs_.size() <= 2) {
    for (std::uint32_t& number : reductions_.to) number = first_places[number];
    return;
  }

  thread_local std::vector<GradientPlace> latest_scratch;
  thread_local std::vector<Neighbours> neighbour_scratch;
  GradientPlace* latest = at_least(latest_scratch, seen);
  Neighbours* neighbours = at_least(neighbour_scratch, repeats);
  std::size_t places = 0;
  for (std::size_t r = 0, id = 0, repeat = 0; r < runs_.size(); ++r) {
    const auto block = static_cast<std::uint32_t>(runs_[r].first_block);
    for (; id < counts_after[r].first; ++id) latest[id] = {first_places[id], block};
    for (; repeat < counts_after[r].second; ++repeat) {
      const GradientPlace later{repeat_places[repeat], block};
      neighbours[repeat] = {std::exchange(latest[repeat_numbers[repeat]], later), later};
    }
    places = std::max(places, runs_[r].place + runs_[r].ids.size());
  }
  reductions_.follow_tree({neighbours, repeats}, places);
}

bool StripeServer::all_finite_in(const RowView& gradients) const {
  return with_floating("gradient", gradients.dtype, [&]<class T>() {
    for (std::size_t r = 0; r < runs_.size(); ++r) {
      if (!all_finite(gradients.row_as<T>(runs_[r].place), std::ssize(runs_[r].ids) * gradients.width))
        return false;
    }
    return true;
  });
}

RowNumbers StripeServer::add_gradients(const RowView& gradients, bool by_tree) {
  if (runs_.size() == 1) {
    sum_places_.resize(runs_[0].ids.size());
    std::iota(sum_places_.begin(), sum_places_.end(), static_cast<std::uint32_t>(runs_[0].place));
  } else {
    plan_reductions(by_tree);
    reduce_rows(gradients, reductions_.to, reductions_.from);
  }
  return sum_places_;
}

TouchedRows StripeServer::sum_gradients(const Request& request, const RowView& gradients, const Table& table,
                                        bool by_tree) {
  add_gradients(gradients, by_tree);
  const bool finite = all_finite_in(gradients);
  if (!table.is_dynamic() || std::ranges::count(request.rows, 0U) == 0)
    return {request.rows, sum_places_, request.ids, finite};

  const std::size_t count = request.rows.size();
  touched_rows_.resize(count);
  touched_ids_.resize(count);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t row = request.rows[i];
    touched_rows_[kept] = row;
    touched_ids_[kept] = request.ids[i];
    sum_places_[kept] = sum_places_[i];
    kept += row != 0 ? 1 : 0;
  }
  return {{touched_rows_.data(), kept}, {sum_places_.data(), kept}, {touched_ids_.data(), kept}, finite};
}

}  // namespace shardgrad::detail
