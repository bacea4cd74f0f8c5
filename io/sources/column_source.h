#pragma once

#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// A table in memory. Its rows need no reading: a `Row` is only a number.
class ColumnSource final : public Source {
 public:
  /// Throws unless the columns are equally long. Messages call the table `name`.
  explicit ColumnSource(std::vector<DataColumn> columns, std::string name = "the table");

  Index size() const override { return size_; }
  const std::vector<Part>& parts() const override { return parts_; }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override;
  Cells cells(const Row& row) const override;

 private:
  std::vector<DataColumn> columns_;
  std::vector<Part> parts_;
  Index size_ = 0;
};

/// What reading a quoted cell does to its text: outer spaces go, and line breaks become line feeds.
void tidy_text(std::string& text);

}  // namespace shardgrad::detail
