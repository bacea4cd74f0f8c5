#pragma once

#include <unordered_map>

#include "shardgrad/io/data/schema.h"

namespace shardgrad::detail {

/// For each cell of a delimited file's rows, its column in the schema or -1: by name where the file has a
/// header, and else by position. Throws if a column that the schema uses is missing; targets and weights may
/// be, if optional.
std::vector<int> bind_cells(const DataSchema& schema, const Layout& layout, const std::string& path,
                            bool targets_optional);

/// The name of each cell: the header's, or that of the column to which it is bound.
std::vector<std::string> cell_names(const DataSchema& schema, const Layout& layout,
                                    const std::vector<int>& binding);
/// The position of `name` among them, in any case. The error names `flag` and `path`.
int require_cell(const std::vector<std::string>& names, const std::string& name, std::string_view flag,
                 const std::string& path);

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

}  // namespace shardgrad::detail
