#pragma once

// Cells that hold a list of numbers, such as a text's embedding.

#include <map>
#include "shardgrad/io/schema/schema.h"
#include "shardgrad/io/sources/cells.h"

namespace shardgrad::detail {

/// Reads a typed list, or a text such as [0.1, 0.2], 0.1 0.2 or 0,1|0,2. A missing cell has no numbers.
/// Returns false if an entry is no finite number.
bool parse_vector(const Cell& cell, std::vector<float>& numbers);

/// The sampled cells of such a column.
class VectorSurvey {
 public:
  void add(const Cell& cell);

  /// Sets the commonest width, and the scale that gives the numbers a root mean square of 1. Throws if none
  /// was seen.
  void fit(Column& column) const;

 private:
  std::map<Index, Index> cells_by_width_;
  double squares_ = 0;
  Index count_ = 0;
  std::string unreadable_;
};

}  // namespace shardgrad::detail
