#include "shardgrad/io/data/cells.h"

#include <fmt/compile.h>

namespace shardgrad::detail {

std::string_view spelled(const Cell& cell, NumberText& room) {
  const auto number = [&](auto value) {
    return std::string_view(room.data(), fmt::format_to(room.data(), FMT_COMPILE("{}"), value));
  };
  switch (cell.kind) {
    case Cell::Kind::integer:
      return number(cell.integer);
    case Cell::Kind::float32:
      return number(static_cast<float>(cell.real));
    case Cell::Kind::float64:
      return number(cell.real);
    case Cell::Kind::text:
      return cell.text;
    case Cell::Kind::list:
      return "[...]";
    case Cell::Kind::null:
      break;
  }
  return "";
}

}  // namespace shardgrad::detail
