#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "shardgrad/dist/communicator.h"

namespace shardgrad {

enum class FileFormat : std::uint8_t { csv, criteo, libsvm, libffm };

enum class YesNo : std::uint8_t { yes, no };

/// How a quote is written inside a quoted cell: twice, as in RFC 4180, or after a backslash. With `none`, no
/// cell is quoted.
enum class Quoting : std::uint8_t { rfc, backslash, none };

/// What stands between cells, such as "," or "::".
struct Separator {
  std::string text;
};

/// How text files are written. What is not given is detected.
struct TextLayout {
  std::optional<FileFormat> format;
  std::optional<Separator> separator;
  std::optional<YesNo> header;  ///< whether the first line names the columns
  std::optional<Quoting> quoting;
  std::optional<YesNo> pad_rows;       ///< whether a short row has lost empty cells at its end
  std::optional<YesNo> label_weights;  ///< whether a sparse line starts with label:weight
};

/// How a numeric feature reaches a model: as sign(x) log(1 + |x|); as the id of its quantile bucket; or as
/// that id and the standardised logarithm.
enum class NumericEncoding : std::uint8_t { log, buckets, both };

/// How a column writes its times. docs/time.md describes each.
enum class TimeFormat : std::uint8_t {
  plain,
  dmy,
  mdy,
  ymd,
  epoch,
  s,
  ms,
  us,
  ns,
  yyyymmdd,
  yymmddhh,
  excel,
  clock,
  count
};

/// One column of a table in memory.
struct DataColumn {
  std::string name;
  std::variant<std::vector<Index>, std::vector<float>, std::vector<double>, std::vector<std::string>,
               std::vector<std::vector<Index>>, std::vector<std::vector<std::string>>,
               std::vector<std::vector<float>>>
      values;
  /// Empty, or one for each row. A null, like a NaN, reads as an empty cell of a CSV file does.
  std::vector<bool> is_null;
};

namespace detail {
class Source;
struct ReadHints;
}  // namespace detail

/// Rows to train on or to score. Copies share them. The same data gives the same model and the same scores,
/// whether it comes as a CSV file or as columns.
class Dataset {
 public:
  /// No data.
  Dataset() = default;
  /// Files, folders or shell patterns. Nothing is read yet.
  static Dataset files(std::vector<std::string> paths);
  /// Every rank passes all rows. Throws an `InputError` unless the columns have distinct names and equal
  /// lengths of at least one.
  static Dataset columns(const std::vector<DataColumn>& columns);

  explicit operator bool() const { return !paths_.empty() || in_memory_ != nullptr; }
  /// Empty for data in memory.
  const std::vector<std::string>& paths() const { return paths_; }

  // For Shardgrad's own layers.

  /// The same data, for which `open` gives this source.
  Dataset opened_as(std::shared_ptr<const detail::Source> source) const {
    Dataset opened = *this;
    opened.in_memory_ = std::move(source);
    return opened;
  }
  bool is_open() const { return in_memory_ != nullptr; }
  /// A collective.
  std::shared_ptr<const detail::Source> open(const Communicator& communicator,
                                             const detail::ReadHints& hints) const;

 private:
  std::vector<std::string> paths_;
  std::shared_ptr<const detail::Source> in_memory_;
};

/// A side table, whose columns are added to each row by the value in its column `key`.
struct Join {
  std::string key;
  Dataset rows;
};

}  // namespace shardgrad
