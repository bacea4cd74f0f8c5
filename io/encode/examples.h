#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shardgrad/core/ragged.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

struct BadRow {
  Row row;              ///< whose bytes are gone
  std::string problem;  ///< to follow its place in a message
};

/// An empty place in a list. It holds no id, but keeps parallel lists in line.
struct ListGap {
  Index bag;
  Index entries_before;  ///< in that bag
};

/// Encoded rows. Columns are in the order of `Inputs`.
struct Examples {
  Index size = 0;
  Tensor dense;         ///< [size, dense inputs]
  Tensor keys;          ///< [size, fields]
  Ragged lists;         ///< a bag for each example and list column, example by example
  Tensor list_weights;  ///< of each entry: its value in a sparse file, and else one over its list's length
  std::vector<ListGap> list_gaps;  ///< in order
  std::vector<Tensor> targets;     ///< each [size, 1]; after the first, NaN where it is missing
  Tensor weights;  ///< [size, 1], if there is a weight column or labels are optional: 0 without a label
  Tensor groups;   ///< [size], if asked for
  std::vector<Index> group_splits;  ///< where each group starts, and the end; only if the groups are whole
  std::shared_ptr<const Examples> twin;  ///< the same rows by another schema, if asked for
  std::vector<int> slices;               ///< of training rows, if asked for
  /// For each example, the cells asked for as CSV, each followed by a comma.
  std::vector<std::string> copies;
  /// Where labels are optional: rows whose label or weight is there, but cannot be read. They weigh 0.
  std::vector<BadRow> unlabelled;
  std::vector<BadRow> bad;  ///< left out of all the others

  float weight(Index example) const { return weights.defined() ? weights.data<float>()[example] : 1; }
};

/// Counts the bad rows of one pass over some data, and throws once there are more than allowed.
struct BadRowCount {
  std::optional<Index> allowed;  ///< nothing where rows cannot be skipped
  Index seen = 0;
  bool warns = true;

  /// A collective. Its message is the same on any rank count.
  void add(const std::vector<BadRow>& found, const Source& data, const Communicator& communicator);
};

}  // namespace shardgrad::detail
