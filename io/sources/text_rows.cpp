#include "shardgrad/io/sources/text_rows.h"

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/column_source.h"

namespace shardgrad::detail {

TextRows::TextRows(const std::vector<std::string>& columns, std::string name)
    : parts_{{.name = std::move(name), .width = std::ssize(columns), .names = columns}} {
  std::ranges::for_each(parts_[0].names, tidy_text);
}

void TextRows::show(Rows rows) {
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (std::ssize(rows[row]) != parts_[0].width)
      fail<InputError>("row {}: the row has {} cells, not {}", row + 1, rows[row].size(), parts_[0].width);
  }
  rows_ = rows;
}

Cells TextRows::cells(const Row& row) const {
  thread_local std::vector<Cell> cells;
  thread_local std::vector<std::string> tidied;
  const std::vector<std::string>& texts = rows_[row.number];
  cells.resize(texts.size());
  tidied.resize(texts.size());
  for (std::size_t c = 0; c < texts.size(); ++c) {
    std::string_view text = texts[c];
    if (std::ranges::any_of(text, [](char byte) { return byte <= ' ' || byte > '~'; })) {
      tidy_text(tidied[c] = text);
      text = tidied[c];
    }
    cells[c] = {.kind = Cell::Kind::text, .text = text};
  }
  return TypedCells(cells);
}

}  // namespace shardgrad::detail
