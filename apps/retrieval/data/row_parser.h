#pragma once

#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::retrieval {

using namespace shardgrad::detail;

/// The columns to read. One whose name is empty is not read.
struct LogColumns {
  std::string user, item, time;
  const DataSchema* user_features = nullptr;
  const DataSchema* item_features = nullptr;
  TimeFormat time_format = TimeFormat::count;
  bool allows_empty_items = false;  ///< such a row then only names a user
};

/// One row. Its texts and lists are valid during the call that gets it.
struct Interaction {
  Index row = 0;
  std::string_view user, item;
  Moment time;
  std::vector<Index> user_features, item_features;
};

/// Makes interactions of a source's rows. Threads may parse together.
class RowParser {
 public:
  /// Throws if a part lacks a column. The source and the schemas must outlive the parser.
  RowParser(const Source& data, LogColumns columns);

  /// Visits the valid rows in order, and returns the others.
  std::vector<BadRow> parse(std::span<const Row> rows,
                            const std::function<void(const Interaction&)>& visit) const;

 private:
  struct Places {
    int user, item, time;  // -1 for one that is not read
  };

  const Source* data_;
  LogColumns columns_;
  std::vector<Places> places_;  // by part
  std::optional<Encoder> user_features_, item_features_;
};

}  // namespace shardgrad::retrieval
