#pragma once

// Which column of a schema each cell, or each entry of a sparse line, belongs to.

#include <unordered_map>

#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// Gives the schema of sparse data its columns. A warm start keeps those of the `earlier`
/// model.
void choose_sparse_columns(const RowSample& rows, const DataSchema* earlier, DataSchema& schema);

/// Finds the column of each entry of a sparse line.
class SparseBinding {
 public:
  /// The schema must outlive it.
  explicit SparseBinding(const DataSchema& schema);

  /// Valid until the next call on this thread.
  std::span<const int> columns_of(std::span<const SparseEntry> line) const;
  /// The columns that hold one entry's value, which is 0 where a line leaves it out.
  const std::vector<int>& number_columns() const { return number_columns_; }

 private:
  int column_of(const SparseEntry& entry, std::size_t position) const;
  int named(std::string_view name) const;

  const DataSchema* schema_;
  int first_list_, other_;
  std::vector<int> number_columns_;
  std::unordered_map<std::string, int> by_name_;
  std::unordered_map<Index, int> by_index_;
  std::vector<int> numbered_;  // a short cut to the columns f0 to f999
};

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

/// Visits the cells of a sample, or of fewer rows if they are very wide.
void for_each_sampled(const RowSample& sample, const DataSchema& schema, Labels labels,
                      const ColumnReader::Visitor& visit, Index most_rows = RowSample::kMostRows);

}  // namespace shardgrad::detail
