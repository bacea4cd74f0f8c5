#pragma once

#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// Rows of texts that stay their caller's. They can be swapped for others, so that one encoder serves many
/// requests.
class TextRows final : public Source {
 public:
  using Rows = std::span<const std::vector<std::string>>;

  TextRows(const std::vector<std::string>& columns, std::string name);
  /// Throws unless each has a cell for every column.
  void show(Rows rows);

  Index size() const override { return std::ssize(rows_); }
  const std::vector<Part>& parts() const override { return parts_; }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override { list_rows(ranges, buffer); }
  Cells cells(const Row& row) const override;

 private:
  std::vector<Part> parts_;
  Rows rows_;
};

}  // namespace shardgrad::detail
