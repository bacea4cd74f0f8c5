#include <cmath>
#include <cstring>

#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/text/records.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::detail {
namespace {

constexpr Index kMostWidth = 1 << 20;
constexpr Index kMostTokenBytes = 1 << 16;

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Narrower than `trim`, since a vocabulary may hold a word both with and without a no-break space.
std::string_view without_padding(std::string_view token) {
  const std::size_t start = token.find_first_not_of(" \t");
  return start == std::string_view::npos ? token : without_trailing_space(token.substr(start));
}

// Takes the last word off a line. Vectors are read from the end, since tokens may hold spaces.
std::string_view last_word(std::string_view& line) {
  line = without_trailing_space(line);
  std::size_t start = line.size();
  while (start > 0 && !is_space(line[start - 1])) --start;
  const std::string_view word = line.substr(start);
  line = line.substr(0, start);
  return word;
}

Index trailing_numbers(std::string_view line) {
  Index count = 0;
  while (parse_number(last_word(line)) && !line.empty()) ++count;
  return count;
}

Index decimals_of(std::string_view number) {
  const std::size_t point = number.find('.');
  return point == std::string_view::npos ? 0 : static_cast<Index>(number.size() - point - 1);
}

// Tells one value too many from the end of a token such as "route 66" or "windows 3.1".
bool ends_in_a_value(std::string_view token, const std::vector<std::string_view>& values) {
  const std::string_view tail = last_word(token);
  if (trim(token).empty() || !parse_number(tail)) return false;
  const Index decimals = decimals_of(tail);
  return decimals > 2 || decimals >= decimals_of(*std::ranges::min_element(values, {}, decimals_of));
}

}  // namespace

bool has_control_bytes(const File& file) {
  return std::ranges::any_of(file.read_text(0, 4096),
                             [](unsigned char c) { return c < ' ' && c != '\t' && c != '\r' && c != '\n'; });
}

void for_each_line(const File& file, const std::string& path, Index start,
                   const std::function<bool(std::string_view, Index)>& visit) {
  if (start == 0 && file.read_text(0, 3) == "\xEF\xBB\xBF") start = 3;
  RecordCursor cursor(file, start, {});
  try {
    for (Index offset = start; std::optional<std::string_view> line = cursor.next();
         offset = cursor.offset()) {
      if (line->ends_with('\r')) line->remove_suffix(1);
      if (!visit(*line, offset)) return;
    }
  } catch (const RecordCursor::TooLong& line) {
    fail_too_long(file, path, line.offset);
  }
}

TokenVectors::TokenVectors(const File& file, std::string path) : file_(&file), path_(std::move(path)) {
  constexpr std::size_t kLinesSeen = 100;
  std::vector<Index> widths;
  for_each_line(file, path_, 0, [&](std::string_view line, Index offset) {
    if (count_) {
      start_ = offset;
      // Raw floats soon hold a control character; text with the wrong width does not.
      binary_ = trailing_numbers(line) < width_ && has_control_bytes(file);
      return false;
    }
    std::string_view rest = line;
    const std::string_view first = next_word(rest), second = next_word(rest);
    if (widths.empty() && all_digits(first) && all_digits(second) && next_word(rest).empty() &&
        first.size() < 16 && second.size() < 16) {
      count_ = std::stoll(std::string(first));
      width_ = std::stoll(std::string(second));
      start_ = file.size();
    } else if (!first.empty()) {
      widths.push_back(trailing_numbers(line));
    }
    return widths.size() < kLinesSeen;
  });
  // The commonest count: a token such as "route 66" adds one, and a cut line lacks some.
  std::ranges::sort(widths);
  if (!widths.empty())
    width_ =
        *std::ranges::max_element(widths, {}, [&](Index width) { return std::ranges::count(widths, width); });
  if (width_ < 1 || width_ > kMostWidth) {
    const std::string head = file.read_text(0, 60);
    fail<InputError>(
        "{} holds no vectors: it {}. The formats are text with a token and its numbers on each line, between "
        "spaces or tabs; word2vec binary; .npy; and HDF5",
        path_, head.empty() ? "is empty" : "starts with " + quote(head));
  }
}

void TokenVectors::read(const std::function<double*(std::string_view)>& place) const {
  Index seen = 0;
  if (binary_) {
    read_binary(place, seen);
  } else {
    read_text(place, seen);
  }
  if (count_ && seen != *count_)
    fail<InputError>("{}: its header promises {} vectors, but it holds {}", path_, *count_, seen);
}

void TokenVectors::read_text(const std::function<double*(std::string_view)>& place, Index& seen) const {
  std::vector<std::string_view> words(width_);
  for_each_line(*file_, path_, start_, [&](std::string_view line, Index offset) {
    if (without_trailing_space(line).empty()) return true;
    const auto refuse = [&] {
      fail<InputError>("{}, line {}: expected a token and {} finite numbers, but the line ends in {}: {}",
                       path_, line_of(*file_, offset), width_, trailing_numbers(line), quote(line));
    };
    std::string_view token = line;
    for (Index i = width_ - 1; i >= 0; --i) words[i] = last_word(token);
    if (token.empty()) refuse();
    token.remove_suffix(1);
    if (ends_in_a_value(token, words)) refuse();
    ++seen;
    double* out = place(without_padding(token));
    for (Index i = 0; out != nullptr && i < width_; ++i) {
      const std::optional<double> value = parse_number(words[i]);
      if (!value) refuse();
      out[i] = value.value_or(0);
    }
    return true;
  });
}

void TokenVectors::read_binary(const std::function<double*(std::string_view)>& place, Index& seen) const {
  const Index vector_bytes = width_ * Index{sizeof(float)}, record_bytes = kMostTokenBytes + vector_bytes,
              size = file_->size();
  std::string buffer;
  std::string_view rest;
  for (Index offset = start_;; ++seen) {
    if (std::ssize(rest) < record_bytes && offset + std::ssize(rest) < size)
      rest = buffer = file_->read_text(offset, 8 * record_bytes);
    const std::size_t start = rest.starts_with('\n') ? 1 : 0,
                      space = rest.substr(0, kMostTokenBytes).find(' ', start + 1);
    if (space == std::string_view::npos || space + 1 + vector_bytes > rest.size()) return;
    double* out = seen < count_ ? place(rest.substr(start, space - start)) : nullptr;
    for (Index i = 0; out != nullptr && i < width_; ++i) {
      float value = 0;
      std::memcpy(&value, rest.data() + space + 1 + i * sizeof value, sizeof value);
      if (!std::isfinite(value))
        fail<InputError>("{}: vector {} holds a value that is not finite", path_, seen + 1);
      out[i] = value;
    }
    offset += static_cast<Index>(space) + 1 + vector_bytes;
    rest.remove_prefix(space + 1 + vector_bytes);
  }
}

}  // namespace shardgrad::detail
