#pragma once

#include "shardgrad/io/sources/text/head.h"

namespace shardgrad::detail {

/// Lines of libsvm or libffm in memory. Each is a row, even a blank one.
class LineSource final : public Source {
 public:
  LineSource(std::vector<std::string> lines, const ReadHints& hints, std::string name,
             std::function<std::string(Index row)> place_of = {})
      : lines_(std::move(lines)),
        place_of_(std::move(place_of)),
        layout_{.format = hints.layout.format.value()},
        parts_{{.name = std::move(name), .format = layout_.format}} {
    if (hints.earlier.label_weights == YesNo::yes) {
      std::vector<Line> head;
      for (const std::string& line : lines_) head.push_back({.text = line});
      layout_.has_label_weights = has_label_weights(head, layout_.format, hints, parts_[0].name);
    }
    for (std::string& line : lines_) line.append(kScanPadding, '\0');
  }

  Index size() const override { return std::ssize(lines_); }
  const std::vector<Part>& parts() const override { return parts_; }
  Cells cells(const Row& row) const override { return cells_of(row.view(), layout_); }
  std::string place_of(const Row& row) const override {
    return place_of_ ? place_of_(row.number) : Source::place_of(row);
  }

  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override {
    list_rows(ranges, buffer);
    for (Row& row : buffer.rows) {
      row.bytes = lines_[row.number].data();
      row.size = static_cast<std::uint32_t>(lines_[row.number].size() - kScanPadding);
    }
  }

 private:
  std::vector<std::string> lines_;  // padded
  std::function<std::string(Index)> place_of_;
  Layout layout_;
  std::vector<Part> parts_;
};

}  // namespace shardgrad::detail
