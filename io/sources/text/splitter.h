#pragma once

// Cutting records into cells.

#include <vector>

#include "shardgrad/io/sources/cells.h"
#include "shardgrad/io/sources/text/records.h"

namespace shardgrad::detail {

/// Splits delimited records. Reusing one avoids allocation.
class CellSplitter {
 public:
  /// Returns what is wrong with the record, or null. The record must be padded.
  const char* split(std::string_view record, const Dialect& dialect, std::optional<Quoting> quoting);
  /// Adds a cell that the record lacks.
  void append(std::string_view cell);

  /// Without quotes and outer spaces. Valid until the next call.
  const PackedTexts& cells() const { return cells_; }
  /// As they stand in the record; none unless that is as in a CSV file.
  PackedTexts written() const { return {record_.data(), ends_.data(), is_like_csv_ ? cells_.count : 0}; }

 private:
  const char* split_slowly(const Dialect& dialect, std::optional<Quoting> quoting);

  std::string_view record_;
  std::vector<std::uint32_t> ends_;
  PackedTexts cells_{};
  bool is_like_csv_ = true;
  // A record with quotes or spaces is written again without them.
  std::string clean_;
  std::vector<std::uint32_t> clean_ends_;
};

struct SparseRecord {
  std::string_view label, weight, group;  ///< empty if there is none
  std::vector<SparseEntry> entries;

  struct Form {
    bool with_fields = false;
    bool with_weights = false;  ///< a first word with one colon is label:weight
  };
  /// Returns the first word that is not an entry, or nothing.
  std::optional<std::string_view> split(std::string_view record, Form form);
};

}  // namespace shardgrad::detail
