#pragma once

// Whether a column holds times, and how it writes them. Both trainers ask here.

#include <map>

#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {

/// The words of a column's name in lower case: click and time for click_time or clickTime.
std::vector<std::string> words_in_name(std::string_view name);
bool has_word(std::string_view name, std::initializer_list<std::string_view> words);

/// Tries each format on the sampled cells of one column.
class TimeSurvey {
 public:
  /// `given` is tried first. Numbers are times only if the name says so, or the column `is_named` by a flag.
  TimeSurvey(std::string name, std::optional<TimeFormat> given, bool is_named);

  void add(const Cell& cell);
  /// Nothing if the column holds something else, and `TimeFormat::count` for numbers that may only be an
  /// order. Throws if the cells can mean several things.
  std::optional<TimeFormat> format() const;
  const std::string& example() const { return example_; }

 private:
  struct Reading {
    TimeFormat format;
    Index cells = 0;
    double least = HUGE_VAL, most = -HUGE_VAL;
    std::string example;  // of a cell that it alone reads
  };

  bool reads_most(Index cells) const;
  std::optional<TimeFormat> order_of_day_and_month() const;
  [[noreturn]] void refuse_doubt(const std::string& cause, std::string_view formats) const;

  std::string name_;
  std::optional<TimeFormat> given_;
  bool is_named_, is_expected_;  // the latter also by its own name
  std::vector<Reading> readings_;
  Index with_digits_ = 0, words_ = 0, unread_ = 0;
  Index unlikely_ = 0;  // cells that are as likely versions or codes
  std::string example_, doubtful_;
  std::map<Index, std::string> units_;  // an example for each, by its ticks in a second
};

}  // namespace shardgrad::detail
