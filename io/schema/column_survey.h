#pragma once

#include <map>
#include <string>
#include <vector>

#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

/// What the sampled cells of one column look like, and what follows from that.
class ColumnSurvey {
 public:
  void add(const Cell& value);

  /// How fractions are written beyond doubt.
  struct Habits {
    bool decimal_points = false, decimal_commas = false;
  };
  static Habits habits_of(std::span<const ColumnSurvey> columns);
  /// Numeric, whole or categorical. Throws for numbers with units or thousands separators.
  Role infer_role(const std::string& name);
  Spelling spelling(Role role);
  /// Why a numeric column's 1.234 may stand for 1234, or nothing. `others` are the habits of all columns.
  std::string doubt(const std::string& name, Habits others) const;

  /// Sets the buckets and the standardisation of a numeric feature, for data of `rows` rows.
  void fit(Column& column, Index rows);
  /// Whether hardly a value would come twice in data of `rows` rows.
  bool nearly_unique(Index rows);

 private:
  struct Kind {
    std::vector<std::uint64_t> hashes;
    std::string example;

    void add(std::string_view cell);
    Index count() const { return std::ssize(hashes); }
    Index distinct();
  };

  std::vector<float> values_;
  Kind numbers_, texts_;
  Kind decorated_;       // numbers with thousands separators or units
  Kind three_decimals_;  // as 1.234 or 1,234, whose mark may separate thousands
  Index rows_ = 0, fractions_ = 0, id_like_ = 0, bare_exponents_ = 0, clear_points_ = 0, clear_commas_ = 0;
  Index truth_words_ = 0, truth_values_ = 0;  // true and false; and those with t, f, 1 and 0
  Index times_ = 0;
  Index below_thousand_ = 0;  // whole numbers from 1 to 999 without a mark
  Index ungrouped_ = 0;       // numbers that no writer of thousands separators would write so
};

/// The sampled values of a target column.
class TargetSurvey {
 public:
  void add(const TargetSpec& target, const Cell& value);
  /// Throws, and shows the values, unless nearly all are labels.
  void check(const TargetSpec& target) const;
  /// Sets the standardisation of a regression target that is far from the size of a network's first outputs.
  void fit(Column& column) const;
  /// The one class that was seen, if there was only one.
  std::optional<float> only_class() const {
    return classes_.size() == 1 ? std::optional(classes_.begin()->first) : std::nullopt;
  }
  /// For a message, the commonest first; only the negative ones if `target` is given.
  std::string values_seen(const TargetSpec* target = nullptr) const;

 private:
  std::map<std::string, Index> values_;
  std::map<float, Index> classes_;
  Index cells_ = 0, unreadable_ = 0, zeros_ = 0, minus_ones_ = 0;
  std::vector<float> numbers_;  // of a regression target
};

}  // namespace shardgrad::detail
