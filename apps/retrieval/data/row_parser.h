#pragma once

#include "shardgrad/apps/retrieval/data/log_schema.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::retrieval {

/// The columns to read. One whose name is empty is not read.
struct LogColumns {
  const LogSchema* schema = nullptr;
  std::string user, item, time, label, weight;
  const DataSchema* user_features = nullptr;
  const DataSchema* item_features = nullptr;
  bool names_users = false;  ///< whether a row whose item is missing or not taken still names its user
};

/// One row. Its texts and lists are valid during the call that gets it.
struct Interaction {
  struct Id {
    std::string_view token;  ///< empty if it is missing
    Index key = 0;
    std::vector<Index> features;
  };

  Index row = 0;
  Id user, item;
  Moment time;
  float weight = 1;  ///< 0 if the item was not taken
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
    int user, item, time, label, weight;  // -1 for one that is not read
  };

  // Returns what is wrong with the cells, or nothing.
  std::string read(const Cells& cells, const Places& places, std::array<NumberText, 2>& tokens,
                   Interaction& parsed) const;

  const Source* data_;
  LogColumns columns_;
  std::vector<Places> places_;  // by part
  std::optional<Encoder> user_features_, item_features_;
};

}  // namespace shardgrad::retrieval
