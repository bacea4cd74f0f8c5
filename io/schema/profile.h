#pragma once

// A small description of training data, which is saved with a model so that new data can be held against it.

#include <array>
#include <map>

#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// The cells of one feature in some evenly spaced rows.
struct ColumnSample {
  struct Id {
    std::uint32_t hash;             ///< the same in every column
    std::array<Index, 2> counts{};  ///< in even and in odd runs of rows
    Index early = 0;                ///< in the first half of the rows
    std::string text;

    Index count() const { return counts[0] + counts[1]; }
  };

  Index rows = 0, filled = 0, ids_seen = 0;
  Index list_entries = 0;
  std::vector<float> numbers;  ///< those other than 0, in order
  std::vector<Id> ids;
  Deduplicator hashes;  ///< gives each hash its place in `ids`
  std::string example;  ///< of a filled cell
  int half = 0;         ///< which of its `counts` an id now adds to
  bool is_early = true;
  bool rises = false;  ///< whether its numbers grow through the rows, as a counter's do

  void add_filled(std::string_view cell);
  void add_id(std::string_view token);
  /// The mean length of the lists that are not empty.
  double mean_length() const {
    return filled == 0 ? 0 : static_cast<double>(list_entries) / static_cast<double>(filled);
  }
};

struct LabelSample {
  Index rows = 0;
  double mean = 0, deviation = 0;
};

struct DataSample {
  /// Takes about `most_rows` of the rows. Negative labels count `negative_weight` times.
  DataSample(const RowSample& rows, const DataSchema& schema, Index most_rows, double negative_weight = 1);

  std::map<std::string, ColumnSample> columns;  ///< by name in lower case
  LabelSample label;
};

struct ColumnProfile {
  Role role = Role::ignored;
  Index rows = 0;
  double filled = 0, nonzero = 0;         ///< shares of the rows
  std::vector<float> quantiles;           ///< 5, 25, 50, 75 and 95%, of the numbers other than 0
  double length = 0;                      ///< the mean of a list that is not empty
  std::vector<std::uint32_t> common_ids;  ///< the commonest first
  double common_share = 0;                ///< of the ids of rows that were not used to choose them
  std::uint64_t id_shapes = 0;            ///< see `shape_of`
  bool moves_on = false;  ///< whether its ids come and go, or its numbers rise, within the data
  bool is_constant = false;
};

struct DataProfile {
  std::map<std::string, ColumnProfile> columns;  ///< by name in lower case
  LabelSample label;

  static DataProfile of(const DataSample& sample, const DataSchema& schema);
  /// Adds the common ids of data that the model was trained on before, since it knows those too.
  void add_ids_of(const DataProfile& earlier);
};

constexpr Index kProfiledRows = 4096;

inline double share_of(Index part, Index whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// One of 64 bits, the same for ids that are written alike, such as u17 and u4203.
std::uint64_t shape_of(std::string_view id);

/// The number that lies at `share` of the way through the sorted ones.
float quantile_of(const std::vector<float>& sorted, double share);

}  // namespace shardgrad::detail
