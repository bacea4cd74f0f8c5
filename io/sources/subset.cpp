#include "shardgrad/io/sources/subset.h"

#include <bit>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {
namespace {

constexpr Index kRowsPerWord = 64, kWordsPerCount = 8;

// A wide division takes many times as long, and is needed only beyond billions of rows.
Index quotient(Wide dividend, Index divisor) {
  return dividend <= INT64_MAX ? static_cast<Index>(dividend) / divisor
                               : static_cast<Index>(dividend / divisor);
}

RowChoice marked(Index rows, std::vector<std::uint64_t> words) {
  RowChoice choice{rows};
  RowChoice::Marks marks{std::move(words)};
  for (Index w = 0; w < std::ssize(marks.words); ++w) {
    if (w % kWordsPerCount == 0) marks.before.push_back(choice.count);
    choice.count += std::popcount(marks.words[w]);
  }
  choice.marks = std::make_shared<const RowChoice::Marks>(std::move(marks));
  return choice;
}

}  // namespace

void for_each_piece(const Source& data, const Communicator& world,
                    const std::function<void(RowRange)>& visit) {
  constexpr Index kRows = 4096, kPiecesBetweenStops = 256;
  const Index pieces = (data.size() + kRows - 1) / kRows, end = pieces * (world.rank() + 1) / world.size();
  world.together([&] {
    for (Index first = pieces * world.rank() / world.size(); first < end; first += kPiecesBetweenStops) {
      check_stop();
      parallel_for(std::min(kPiecesBetweenStops, end - first), [&](Index i) {
        visit({(first + i) * kRows, std::min((first + i + 1) * kRows, data.size())});
      });
    }
  });
}

RowChoice RowChoice::where(const Source& data, const Communicator& world,
                           const std::function<bool(const Row&)>& is_chosen) {
  std::vector<std::uint64_t> words((data.size() + kRowsPerWord - 1) / kRowsPerWord);
  for_each_piece(data, world, [&](RowRange piece) {
    thread_local RowBuffer buffer;
    data.read({&piece, 1}, buffer);
    for (const Row& row : buffer.rows)
      words[row.number / kRowsPerWord] |= std::uint64_t{is_chosen(row) ? 1U : 0U}
                                          << row.number % kRowsPerWord;
  });
  // Each word is one rank's, so the sum joins them.
  world.sum({reinterpret_cast<Index*>(words.data()), words.size()});
  const RowChoice choice = marked(data.size(), std::move(words));
  const bool is_tail = choice.count == 0 || choice.row(0) == choice.rows - choice.count;
  return is_tail ? RowChoice{choice.rows, choice.count, true} : choice;
}

RowChoice RowChoice::of(Index rows, std::span<const RowRange> ranges) {
  std::vector<std::uint64_t> words((rows + kRowsPerWord - 1) / kRowsPerWord);
  for (const auto [begin, end] : ranges) {
    for (Index row = begin; row < end; ++row)
      words[row / kRowsPerWord] |= std::uint64_t{1} << row % kRowsPerWord;
  }
  return marked(rows, std::move(words));
}

Index RowChoice::row(Index i) const {
  if (tail) return rows - count + i;
  if (!marks) {
    const Index start = quotient(Wide(rows) * i, count),
                length = quotient(Wide(rows) * (i + 1), count) - start;
    return start + (static_cast<Index>(scale_to(scramble(~i), length)) + fold) % length;
  }
  const auto counted = std::ranges::upper_bound(marks->before, i) - 1;
  Index w = (counted - marks->before.begin()) * kWordsPerCount;
  for (i -= *counted; i >= std::popcount(marks->words[w]); ++w) i -= std::popcount(marks->words[w]);
  std::uint64_t word = marks->words[w];
  for (; i > 0; --i) word &= word - 1;
  return w * kRowsPerWord + std::countr_zero(word);
}

bool RowChoice::holds(Index number) const {
  if (marks) return (marks->words[number / kRowsPerWord] >> number % kRowsPerWord & 1) != 0;
  if (count == 0 || tail) return number >= rows - count;
  return row(quotient(Wide(number + 1) * count - 1, rows)) == number;
}

RowChoice RowChoice::others() const {
  std::vector<std::uint64_t> words = marks->words;
  for (std::uint64_t& word : words) word = ~word;
  words.back() &= ~std::uint64_t{0} >> (std::ssize(words) * kRowsPerWord - rows);
  return marked(rows, std::move(words));
}

Subset::Subset(const Source& whole, RowChoice chosen)
    : whole_(&whole), chosen_(std::move(chosen)), parts_(whole.parts()) {
  if (size() > 0) parts_.front().fingerprint += scramble(scramble(chosen_.row(0)) + size());
}

// Near rows are read in one go, with those between them.
void Subset::add_ranges(RowRange range, std::vector<RowRange>& of_whole) const {
  const Index count = range.end - range.begin;
  if (count <= 0) return;
  const RowRange around{chosen_.row(range.begin), chosen_.row(range.end - 1) + 1};
  if (around.end - around.begin <= count * kSampleRunRows) return of_whole.push_back(around);
  add_ranges({range.begin, range.begin + count / 2}, of_whole);
  add_ranges({range.begin + count / 2, range.end}, of_whole);
}

void Subset::read(std::span<const RowRange> ranges, RowBuffer& buffer) const {
  std::vector<RowRange> of_whole;
  for (const RowRange& range : ranges) add_ranges(range, of_whole);
  whole_->read(of_whole, buffer);
  std::erase_if(buffer.rows, [&](const Row& row) { return !chosen_.holds(row.number); });
  for (auto row = buffer.rows.begin(); const RowRange& range : ranges) {
    for (Index number = range.begin; number < range.end; ++number) (row++)->number = number;
  }
}

void Subset::read_ahead(RowRange range) const {
  std::vector<RowRange> of_whole;
  add_ranges({range.begin, std::min(range.end, size())}, of_whole);
  for (const RowRange& each : of_whole) whole_->read_ahead(each);
}

std::string Subset::place_of(const Row& row) const {
  Row in_whole = row;
  in_whole.number = chosen_.row(row.number);
  return whole_->place_of(in_whole);
}

}  // namespace shardgrad::detail
