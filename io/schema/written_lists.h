#pragma once

#include <map>

#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// A column of text whose cells are lists, as in [3, 17] or a|b.
struct WrittenList {
  Role role = Role::list;    ///< or a vector
  bool holds_flags = false;  ///< 0 and 1, in lists of one length
  char separator = ',';
  std::string example;
  std::string marks;  ///< the characters that its cells hold; none if they are in brackets

  /// Whether cutting its cells there would leave each whole.
  bool lacks(char other) const { return !marks.empty() && marks.find(other) == std::string::npos; }
};

/// By column.
std::map<int, WrittenList> find_written_lists(const RowSample& sample, const DataSchema& schema);

/// The columns whose cells are free text: many different ones, mostly of several words.
std::vector<int> find_texts(const RowSample& sample, const DataSchema& schema);

}  // namespace shardgrad::detail
