#pragma once

#include <unordered_map>

#include "shardgrad/io/data/schema.h"

namespace shardgrad::detail {

/// Whether data must have the target and weight columns of its schema.
enum class Labels : std::uint8_t { required, optional };

/// For each cell of a part's rows, its column in the schema or -1: by name where the part has names, and else
/// by position. Throws if a column that the schema uses is missing.
std::vector<int> bind_cells(const DataSchema& schema, const Part& part, Labels labels);

/// The name of each cell: the part's, or that of the column to which it is bound.
std::vector<std::string> cell_names(const DataSchema& schema, const Part& part,
                                    const std::vector<int>& binding);

/// The position of `name` among them, in any case. The error names the setting that gave it.
int require_cell(const std::vector<std::string>& names, const std::string& name, std::string_view given_by,
                 const Part& part);

/// Finds the column of each entry of a sparse line.
class SparseBinding {
 public:
  explicit SparseBinding(const DataSchema& schema);

  int column_of(const SparseEntry& entry, std::size_t position) const;
  /// The name that the column of such an entry has.
  static std::string name_of(SparseMode mode, const SparseEntry& entry, std::size_t position);

 private:
  SparseMode mode_;
  std::unordered_map<std::string, int> columns_;
  int other_;
  std::vector<int> numbered_;  // a short cut to the columns f0 to f999
};

/// Reads rows as the cells of a schema's columns, whatever their form. This is the slow and general way, for
/// samples and tools.
class ColumnReader {
 public:
  using Visitor = std::function<void(int column, const Cell& cell)>;

  /// Both must outlive the reader.
  ColumnReader(const Source& source, const DataSchema& schema, Labels labels);

  /// Visits nothing of a malformed row. Of a sparse entry it visits the value.
  void read(const Row& row, const Visitor& visit) const;

 private:
  const Source* source_;
  std::vector<std::vector<int>> bindings_;  // by part
  SparseBinding sparse_;
};

}  // namespace shardgrad::detail
