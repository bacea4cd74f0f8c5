#include "shardgrad/io/sources/column_source.h"

#include <cmath>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

void tidy_value(std::string& text) { tidy_text(text); }

template <class T>
void tidy_value(T& value) {
  if constexpr (kIsList<T>) {
    for (auto& item : value) tidy_value(item);
  }
}

std::uint64_t hash_value(const std::string& text, std::uint64_t seed) { return hash_text(text, seed); }

template <class T>
std::uint64_t hash_value(const std::vector<T>& values, std::uint64_t seed) {
  seed += values.size();
  if constexpr (std::is_arithmetic_v<T>) {
    return hash_bytes(values.data(), values.size() * sizeof(T), seed);
  } else {
    for (const T& value : values) seed = hash_value(value, seed);
    return seed;
  }
}

std::uint64_t fingerprint_of(const DataColumn& column, std::uint64_t seed) {
  seed = hash_text(column.name, seed + column.values.index());
  for (std::size_t row = 0; row < column.is_null.size(); ++row) {
    if (column.is_null[row]) seed = hash_bytes(&row, sizeof row, seed);
  }
  return std::visit([&](const auto& values) { return hash_value(values, seed); }, column.values);
}

Cell cell_of(Index value) { return {.kind = Cell::Kind::integer, .integer = value}; }
Cell cell_of(float value) {
  return std::isnan(value) ? Cell() : Cell{.kind = Cell::Kind::float32, .real = value};
}
Cell cell_of(double value) {
  return std::isnan(value) ? Cell() : Cell{.kind = Cell::Kind::float64, .real = value};
}
Cell cell_of(const std::string& value) { return {.kind = Cell::Kind::text, .text = value}; }

// `items` holds the entries of a list.
Cell cell_in_column(const DataColumn& column, Index row, std::vector<Cell>& items) {
  if (!column.is_null.empty() && column.is_null[row]) return {};
  const auto take = [&]<class T>(const std::vector<T>& values) {
    if constexpr (kIsList<T>) {
      items.clear();
      for (const auto& item : values[row]) items.push_back(cell_of(item));
      return Cell{.kind = Cell::Kind::list, .first_item = items.data(), .item_count = items.size()};
    } else {
      return cell_of(values[row]);
    }
  };
  return std::visit(take, column.values);
}

}  // namespace

void tidy_text(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[kept] = text[i];
    ++kept;
  }
  text.resize(kept);
  if (const std::string_view trimmed = trim(text); trimmed.size() != text.size()) text = std::string(trimmed);
}

ColumnSource::ColumnSource(std::vector<DataColumn> columns, std::string name) : columns_(std::move(columns)) {
  Part& part = parts_.emplace_back(Part{.name = std::move(name), .width = std::ssize(columns_)});
  if (part.width > kMostColumns)
    fail<InputError>("{}: {} columns are more than the limit of {}", part.name, part.width, kMostColumns);
  for (std::size_t c = 0; c < columns_.size(); ++c) {
    DataColumn& column = columns_[c];
    const Index rows = std::visit([](const auto& values) { return std::ssize(values); }, column.values);
    if (c == 0) size_ = rows;
    if (rows != size_) {
      fail<InputError>("{}: column {} has {} rows, but column {} has {}", part.name, quote(column.name), rows,
                       quote(columns_.front().name), size_);
    }
    if (!column.is_null.empty() && std::ssize(column.is_null) != rows) {
      fail<InputError>("{}: column {} has {} rows, but {} entries in is_null", part.name, quote(column.name),
                       rows, column.is_null.size());
    }
    tidy_value(column.name);
    std::visit(
        [&]<class T>(std::vector<T>& values) {
          tidy_value(values);
          if (kIsList<T>)
            (std::is_same_v<T, std::vector<float>> ? part.vector_cells : part.list_cells).push_back(c);
        },
        column.values);
    part.names.push_back(column.name);
    part.fingerprint = fingerprint_of(column, part.fingerprint);
  }
}

void ColumnSource::read(std::span<const RowRange> ranges, RowBuffer& buffer) const {
  list_rows(ranges, buffer);
}

Cells ColumnSource::cells(const Row& row) const {
  thread_local std::vector<Cell> cells;
  thread_local std::vector<std::vector<Cell>> items;
  cells.resize(columns_.size());
  if (items.size() < columns_.size()) items.resize(columns_.size());
  for (std::size_t c = 0; c < columns_.size(); ++c)
    cells[c] = cell_in_column(columns_[c], row.number, items[c]);
  return TypedCells(cells);
}

}  // namespace shardgrad::detail
