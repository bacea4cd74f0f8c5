#pragma once

#include <map>
#include <string>
#include <vector>

#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// Up to one cell in this many may be a slip, and is then a bad row; more say what the column is.
constexpr Index kCellsPerSlip = 20;

/// Whether a cell is written like 1,234.5, 1'234, $12, 12 €, 45%, (12) or 12-.
bool is_decorated_number(std::string_view cell);

/// What the sampled cells of one column look like. The kinds of column draw their conclusions from it.
struct ColumnSurvey {
  /// The cells of one form.
  struct Tally {
    std::vector<std::uint64_t> hashes;
    std::string example;

    void add(std::string_view cell);
    Index count() const { return std::ssize(hashes); }
    Index distinct();
  };

  Index rows = 0;
  // A cell that is not missing is in one of these three.
  Tally numbers, texts;
  Tally decorated;  ///< numbers with thousands separators or units

  std::vector<float> values;  ///< of the numbers
  Index fractions = 0;
  Index id_like = 0;         ///< whole numbers with leading zeros, or with more digits than a double holds
  Index bare_exponents = 0;  ///< such as 12e34, which is more often a hexadecimal id
  Index truth_words = 0, truth_values = 0;  ///< true and false; and those together with t, f, 1 and 0
  Index times = 0;
  Index codes = 0;                   ///< texts such as V57 or 85123A
  Index cells = 0, empty_cells = 0;  ///< whatever the column's kind
  Tally rounded;                     ///< floats too large to tell neighbouring whole numbers apart
  Index rounded_early = 0;           ///< those of 32 bits, or written with few digits

  // Evidence of whether 1.234 stands for 1234.
  Tally three_decimals;                      ///< as 1.234 or 1,234
  Index clear_points = 0, clear_commas = 0;  ///< fractions whose mark cannot separate thousands
  Index below_thousand = 0;                  ///< whole numbers from 1 to 999 without a mark
  Index ungrouped = 0;  ///< numbers that no writer of thousands separators would write so

  // Of a column of lists: each usual kind of padding, and the lists that it fills up or stands within.
  struct Padding {
    Index at_an_end = 0, within = 0;
  };
  std::map<std::string, Padding, std::less<>> paddings;

  // Of a column of vectors.
  std::map<Index, Index> vectors_by_width;
  double vector_squares = 0;

  /// Counts a cell that holds a single value.
  void add(const Cell& value);
  Index filled() const { return numbers.count() + decorated.count() + texts.count(); }
  bool is_boolean() const {
    return truth_values == filled() && (truth_words > 0 || numbers.count() == filled());
  }
  /// A few empty cells may be those of rows that have been cut.
  bool is_always_filled() const { return cells >= 100 && empty_cells < std::max<Index>(3, cells / 1000); }
  /// Throws if more than a few cells are ids that a float has rounded.
  void refuse_rounded_ids(const std::string& column, bool may_be_numeric) const;
  /// Whether hardly a value would come twice in data of `all_rows` rows.
  bool is_nearly_unique(Index all_rows);
};

/// Which spellings of such a column's ids are one id.
Spelling spelling_of_ids(ColumnSurvey& seen);

/// For each column, why its 1.234 may stand for 1234, or an empty text.
std::vector<std::string> thousands_doubts(std::span<const ColumnSurvey> surveys, const DataSchema& schema);

/// The sampled values of a target column.
class TargetSurvey {
 public:
  /// The target must outlive the survey.
  explicit TargetSurvey(const TargetSpec& target) : target_(&target) {}

  void add(const Cell& value);
  /// Throws, and shows the values, unless nearly all are labels.
  void check() const;
  /// Sets the standardisation of a regression target that is far from the size of a network's first outputs.
  void fit(Column& column) const;
  /// The one class that was seen, if there was only one.
  std::optional<float> only_class() const {
    return classes_.size() == 1 ? std::optional(classes_.begin()->first) : std::nullopt;
  }
  /// The values for a message, the commonest first.
  std::string values_seen(bool only_negative = false) const;

 private:
  const TargetSpec* target_;
  std::map<std::string, Index> values_;
  std::map<float, Index> classes_;
  Index cells_ = 0, unreadable_ = 0, zeros_ = 0, minus_ones_ = 0;
  std::vector<float> numbers_;  // of a regression target
};

}  // namespace shardgrad::detail
