#include "shardgrad/dist/exchange/serving.h"

#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/kernels/rows.h"

namespace shardgrad::detail {

void StripeServer::add(const ReceivedRun& run, Index place) {
  runs_.push_back({run.ids, run.occurrences, static_cast<std::uint32_t>(place)});
}

void StripeServer::write_request(Request& request) {
  Index total = 0;
  bool counted = false;
  for (const Run& run : runs_) {
    total += std::ssize(run.ids);
    counted = counted || !run.occurrences.empty();
  }
  distinct_.reset(total);
  numbers_.resize(total);
  std::uint32_t* numbers = numbers_.data();
  for (const Run& run : runs_) {
    distinct_.add(run.ids, numbers);
    numbers += run.ids.size();
  }
  request.ids = distinct_.keys();

  request.occurrences.assign(counted ? request.ids.size() : 0, 0);
  numbers = numbers_.data();
  for (const Run& run : runs_) {
    for (std::size_t i = 0; i < run.occurrences.size(); ++i)
      request.occurrences[numbers[i]] += run.occurrences[i];
    numbers += run.ids.size();
  }
}

void StripeServer::copy_rows(const Request& request, const RowView& stored, const RowView& values) {
  stored_rows_.resize(numbers_.size());
  std::ranges::transform(numbers_, stored_rows_.begin(),
                         [rows = request.rows.data()](std::uint32_t number) { return rows[number]; });
  RowNumbers rows = stored_rows_;
  for (const Run& run : runs_) {
    gather_rows(stored, rows.first(run.ids.size()), values.row(run.place));
    rows = rows.subspan(run.ids.size());
  }
}

// Ids are numbered in order of first appearance, so one appears for the first time exactly when its number is
// the count of those seen so far. Which ids repeat cannot be predicted, so the loop has no branch: it writes
// each place to both lists, and advances only the list to which it belongs. Both have one spare entry for
// that.
void StripeServer::fold_repeats(const RowView& gradients) {
  first_places_.resize(distinct_.size() + 1);
  repeat_places_.resize(numbers_.size() + 1);
  repeat_numbers_.resize(numbers_.size() + 1);
  sum_places_.resize(numbers_.size());
  std::uint32_t* first_places = first_places_.data();
  std::uint32_t* repeat_places = repeat_places_.data();
  std::uint32_t* repeat_numbers = repeat_numbers_.data();

  std::size_t seen = 0;
  std::size_t repeats = 0;
  const std::uint32_t* numbers = numbers_.data();
  for (const Run& run : runs_) {
    const std::uint32_t start = run.place;
    for (std::uint32_t i = 0; i < run.ids.size(); ++i) {
      const std::uint32_t number = numbers[i];
      const auto is_first = static_cast<std::size_t>(number == seen);
      first_places[seen] = start + i;
      repeat_places[repeats] = start + i;
      repeat_numbers[repeats] = number;
      seen += is_first;
      repeats += 1 - is_first;
    }
    numbers += run.ids.size();
  }

  for (std::size_t i = 0; i < repeats; ++i) sum_places_[i] = first_places[repeat_numbers[i]];
  fold_rows(gradients, {sum_places_.data(), repeats}, {repeat_places, repeats});
}

bool StripeServer::all_finite_in(const RowView& gradients) const {
  return with_floating("gradient", gradients.dtype, [&]<class T>() {
    return std::ranges::all_of(runs_, [&](const Run& run) {
      return all_finite(gradients.row_as<T>(run.place), std::ssize(run.ids) * gradients.width);
    });
  });
}

TouchedRows StripeServer::sum_gradients(const Request& request, const RowView& gradients,
                                        const Table& table) {
  fold_repeats(gradients);
  const bool finite = all_finite_in(gradients);
  const std::size_t count = request.rows.size();
  if (!table.is_dynamic()) return {request.rows, {first_places_.data(), count}, finite};

  touched_rows_.resize(count);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t row = request.rows[i];
    touched_rows_[kept] = row;
    first_places_[kept] = first_places_[i];
    kept += row != 0 ? 1 : 0;
  }
  return {{touched_rows_.data(), kept}, {first_places_.data(), kept}, finite};
}

}  // namespace shardgrad::detail
