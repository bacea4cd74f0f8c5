#pragma once

#include <span>

#include "shardgrad/core/ragged.h"
#include "shardgrad/io/data/binding.h"

namespace shardgrad::detail {

struct BadRow {
  Record record;  ///< whose text is gone
  std::string problem;
};

/// Parsed rows. Columns are in the order of `Inputs`.
struct Examples {
  Index size = 0;
  Tensor dense;         ///< [size, dense inputs]
  Tensor keys;          ///< [size, fields]
  Ragged lists;         ///< a bag for each example and list column, example by example
  Tensor list_weights;  ///< of each entry: its value in a sparse file, and else one over its list's length
  std::vector<Tensor> targets;  ///< each [size, 1]
  Tensor weights;  ///< [size, 1], if there is a weight column or targets are optional: 0 without a label
  Tensor groups;   ///< [size], if asked for
  /// For each example, the cells asked for as CSV, each followed by a comma.
  std::vector<std::string> copies;
  std::vector<BadRow> bad;  ///< left out of all the above
};

struct ParseOptions {
  bool targets_optional = false;
  std::string group;              ///< a column to hash into `groups`
  std::vector<std::string> copy;  ///< columns for `copies`
};

/// Turns records into examples. Threads may parse together.
class Parser {
 public:
  /// Throws if a file lacks a column. The schema must outlive the parser.
  Parser(const DataSchema& schema, const Dataset& data, const ParseOptions& options = {});
  Parser(const DataSchema& schema, const Layout& layout, const std::string& path,
         const ParseOptions& options = {});

  Examples parse(std::span<const Record> records) const;

 private:
  class Writer;

  // What to do with the cells of one column.
  struct Plan {
    Role role = Role::ignored;
    Inputs::Slots slots;
    std::uint64_t seed = 0;  // of its ids
    const Column* column = nullptr;
    Index missing_key = 0;
    std::vector<float> boundaries;   // filled up with infinity to a multiple of 16
    std::vector<Index> bucket_keys;  // the last for a missing value
    std::vector<int> targets;
  };
  struct CellPlan {
    std::size_t cell;
    const Plan* plan;
  };
  struct FilePlan {
    Dialect dialect;
    std::size_t width = 0;
    std::vector<CellPlan> ids, amounts, others;  // apart, so that the loops over them do not branch on roles
    int group = -1;
    std::vector<int> copies;
  };

  Parser(const DataSchema& schema, ParseOptions options);
  void add_file(const Layout& layout, const std::string& path);

  const DataSchema* schema_;
  ParseOptions options_;
  Inputs inputs_;
  SparseBinding sparse_;
  std::vector<Plan> plans_;  // by column
  std::vector<FilePlan> files_;
};

}  // namespace shardgrad::detail
