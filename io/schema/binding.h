#pragma once

#include "shardgrad/io/schema/sparse_columns.h"

namespace shardgrad::detail {

/// For each cell of a part's rows, its column in the schema or -1: by name where the part has names, and else
/// by position. Throws if a column that the schema uses is missing.
std::vector<int> bind_cells(const DataSchema& schema, const Part& part, Labels labels);

/// The name of each cell: the part's, or that of the column to which it is bound.
std::vector<std::string> cell_names(const DataSchema& schema, const Part& part,
                                    const std::vector<int>& binding);

/// The position of `name` in `names`, in any case. The error for an absent one names the setting `given_by`.
int require_cell(const std::vector<std::string>& names, const std::string& name, std::string_view given_by,
                 const Part& part);

/// Reads rows as the cells of a schema's columns, whatever their form. This is the slow and general way, for
/// samples and tools.
class ColumnReader {
 public:
  using Visitor = std::function<void(int column, const Cell& cell)>;

  /// Both must outlive the reader.
  ColumnReader(const Source& source, const DataSchema& schema, Labels labels);

  /// Skips malformed rows. A sparse line gives its left-out zeros too, and each list as its indices.
  void read(std::span<const Row> rows, const Visitor& visit) const;

 private:
  void read_sparse(const SparseCells& line, const Visitor& visit) const;

  const Source* source_;
  const DataSchema* schema_;
  std::vector<std::vector<int>> bindings_;  // by part
  SparseBinding sparse_;
};

}  // namespace shardgrad::detail
