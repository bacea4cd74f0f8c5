#include "shardgrad/io/sources/text_rows.h"

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/scan.h"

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
  thread_local std::string bytes, tidied;
  thread_local std::vector<std::uint32_t> ends;
  bytes.clear();
  ends.assign(1, 0);
  for (std::string_view text : rows_[row.number]) {
    if (std::ranges::any_of(text, [](char byte) { return byte <= ' ' || byte > '~'; })) {
      tidy_text(tidied = text);
      text = tidied;
    }
    bytes.append(1, ',').append(text);
    ends.push_back(static_cast<std::uint32_t>(bytes.size()));
  }
  if (bytes.size() > UINT32_MAX) return Malformed{"the row is larger than the limit of 4 GiB"};
  const std::size_t count = ends.size() - 1;
  bytes.append(kScanPadding, '\0');
  ends.resize(ends.size() + kScanPadding);
  return TextCells{.values = {bytes.data(), ends.data(), count}};
}

}  // namespace shardgrad::detail
