#include "shardgrad/io/sources/packed/packed_column.h"

#include <functional>
#include <numeric>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

// Most whole numbers in a log are small counts. A table spells them without a branch on their length.
constexpr std::size_t kTabledNumbers = 10'000;

struct Digits {
  std::array<char, 4> text;
  std::uint8_t length;
};

const std::vector<Digits>& tabled_digits() {
  static const auto table = [] {
    std::vector<Digits> all(kTabledNumbers);
    for (std::size_t number = 0; number < all.size(); ++number) {
      char* const text = all[number].text.data();
      all[number].length = static_cast<std::uint8_t>(std::to_chars(text, text + 4, number).ptr - text);
    }
    return all;
  }();
  return table;
}

// A call of memcpy costs more than the copy of a usual id, which two overlapping words cover.
void copy_text(std::string_view text, char* to) {
  constexpr std::size_t kWord = 8;
  if (text.size() >= kWord && text.size() <= 2 * kWord) {
    std::memcpy(to, text.data(), kWord);
    std::memcpy(to + text.size() - kWord, text.data() + text.size() - kWord, kWord);
  } else {
    text.copy(to, text.size());
  }
}

}  // namespace

void check_row_bytes(std::size_t bytes) {
  constexpr std::size_t kMostRowBytes = std::size_t{256} << 20;
  if (bytes > kMostRowBytes)
    fail<InputError>("a row is larger than the limit of {} MiB", kMostRowBytes >> 20);
}

void PackedColumn::clear() {
  used_ = 0;
  starts_.resize(1);
  kinds_.clear();
}

void PackedColumn::add_text(std::string_view text) {
  check_row_bytes(text.size());
  thread_local std::string tidied;
  tidy_text(tidied = text);
  put(Cell::Kind::text, tidied);
}

void PackedColumn::end_item(Cell::Kind kind, std::size_t bytes) {
  const auto length = static_cast<std::uint32_t>(bytes);
  bytes_[used_] = static_cast<char>(kind);
  std::memcpy(&bytes_[used_ + 1], &length, sizeof length);
  used_ += PackedCells::kItemHeadBytes + bytes;
  check_row_bytes(used_ - starts_.back());
}

void PackedColumn::end_list() {
  is_in_list_ = false;
  end_value(Cell::Kind::list, 0);
}

std::size_t* PackedColumn::add_text_cells(std::size_t count) {
  kinds_.resize(kinds_.size() + count, Cell::Kind::text);
  starts_.resize(starts_.size() + count);
  return starts_.data() + starts_.size() - count;
}

void PackedColumn::add_all(std::span<const std::string_view> texts) {
  std::size_t total = 0;
  bool is_tidy = true;
  for (const std::string_view text : texts) {
    check_row_bytes(text.size());
    total += text.size();
    is_tidy = is_tidy && has_plain_ends(text);
  }
  char* const start = reserve(total);
  // One search of the copies is cheaper than one of each text.
  char* at = start;
  for (const std::string_view text : texts) {
    copy_text(text, at);
    at += text.size();
  }
  if (!is_tidy || std::string_view(start, total).find('\r') != std::string_view::npos) {
    for (const std::string_view text : texts) add_text(text);
    return;
  }
  std::transform_inclusive_scan(texts.begin(), texts.end(), add_text_cells(texts.size()), std::plus(),
                                std::ranges::size, used_);
  used_ += total;
}

void PackedColumn::add_all(std::span<const std::int64_t> integers) {
  const Digits* const table = tabled_digits().data();
  char* at = reserve(integers.size() * sizeof(NumberText));
  const char* const first = bytes_.data();
  std::size_t* const ends = add_text_cells(integers.size());
  for (std::size_t i = 0; i < integers.size(); ++i) {
    if (static_cast<std::size_t>(integers[i]) < kTabledNumbers) {
      const Digits digits = table[integers[i]];
      std::memcpy(at, digits.text.data(), digits.text.size());
      at += digits.length;
    } else {
      at = std::to_chars(at, at + sizeof(NumberText), integers[i]).ptr;
    }
    ends[i] = at - first;
  }
  used_ = at - first;
}

void PackedColumn::spread(std::span<const std::int16_t> is_present) {
  std::size_t values = kinds_.size();
  add_text_cells(is_present.size() - values);
  for (std::size_t cells = is_present.size(); cells > 0; --cells) {
    starts_[cells] = starts_[values];
    values -= is_present[cells - 1];
  }
}

}  // namespace shardgrad::detail
