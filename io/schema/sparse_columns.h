#pragma once

// The columns of libsvm and libffm data.

#include <unordered_map>

#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// Gives a schema its columns, from a sample. A warm start keeps those of the `earlier` model.
void choose_sparse_columns(const Source& data, const DataSchema* earlier, DataSchema& schema);

/// Finds the column of each entry of a sparse line.
class SparseBinding {
 public:
  /// The schema must outlive it.
  explicit SparseBinding(const DataSchema& schema);

  int column_of(const SparseEntry& entry, std::size_t position) const;
  /// Those that hold one entry's value, which is 0 where a line leaves it out.
  const std::vector<int>& number_columns() const { return number_columns_; }

 private:
  int named(std::string_view name) const;

  const DataSchema* schema_;
  int first_list_, other_;
  std::vector<int> number_columns_;
  std::unordered_map<std::string, int> by_name_;
  std::vector<int> numbered_;  // a short cut to the columns f0 to f999
};

}  // namespace shardgrad::detail
