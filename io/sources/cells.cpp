#include "shardgrad/io/sources/cells.h"

#include <fmt/compile.h>

#include <cstring>
#include <vector>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

template <class T>
T read_unaligned(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

Cell packed_value(char kind, std::string_view value) {
  Cell cell{.kind = static_cast<Cell::Kind>(kind)};
  if (cell.kind == Cell::Kind::text) cell.text = value;
  if (cell.kind == Cell::Kind::float32) cell.real = read_unaligned<float>(value.data());
  if (cell.kind == Cell::Kind::float64) cell.real = read_unaligned<double>(value.data());
  if (cell.kind == Cell::Kind::time) cell.time = read_unaligned<Moment>(value.data());
  return cell;
}

}  // namespace

Cell PackedCells::operator[](std::size_t i) const {
  if (i >= values.size()) return {};
  const char kind = values.text[values.ends[i]];
  if (static_cast<Cell::Kind>(kind) != Cell::Kind::list) return packed_value(kind, values[i]);

  thread_local std::vector<Cell> items;
  items.clear();
  for (std::string_view rest = values[i]; !rest.empty();) {
    const auto length = read_unaligned<std::uint32_t>(rest.data() + 1);
    items.push_back(packed_value(rest[0], rest.substr(kItemHeadBytes, length)));
    rest.remove_prefix(kItemHeadBytes + length);
  }
  return {.kind = Cell::Kind::list, .first_item = items.data(), .item_count = items.size()};
}

std::string_view spelled(const Cell& cell, NumberText& buffer) {
  const auto number = [&](auto value) {
    return std::string_view(buffer.data(), fmt::format_to(buffer.data(), FMT_COMPILE("{}"), value));
  };
  switch (cell.kind) {
    case Cell::Kind::float32:
      return number(static_cast<float>(cell.real));
    case Cell::Kind::float64:
      return number(cell.real);
    case Cell::Kind::text:
      return cell.text;
    case Cell::Kind::list:
      return "[...]";
    case Cell::Kind::time:
      return spelled_time(cell.time, buffer);
    case Cell::Kind::null:
      break;
  }
  return "";
}

void tidy_text(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
  if (const std::string_view trimmed = trim(text); trimmed.size() != text.size()) text = std::string(trimmed);
}

}  // namespace shardgrad::detail
