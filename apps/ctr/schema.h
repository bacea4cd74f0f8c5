#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shardgrad/core/dtype.h"
#include "shardgrad/core/task.h"

namespace shardgrad::ctr {

namespace detail {

struct Features;

/// A single-valued field, a cross of several, or a list.
struct Field {
  std::string name;
  std::vector<int> sources;  ///< among the single-valued ones, which the lists follow
  int list = -1;
  std::string owner;  ///< the field whose vectors it gets: itself, unless it shares another's ids
};
}  // namespace detail

struct Target {
  std::string column;
  Task task = Task::binary;
};

/// A choice of the data's categorical fields, for an `Embedding`.
class Fields {
 public:
  Index size() const { return std::ssize(fields_); }
  std::vector<std::string> names() const;
  Fields& operator+=(const Fields& others);
  Fields operator+(const Fields& others) const;
  Fields operator-(const Fields& others) const;

 private:
  friend class Schema;
  friend class Embedding;
  friend class IdCounts;
  friend class IdStatistics;
  Fields(std::shared_ptr<detail::Features> features, std::vector<detail::Field> fields)
      : features_(std::move(features)), fields_(std::move(fields)) {}

  std::shared_ptr<detail::Features> features_;
  std::vector<detail::Field> fields_;
};

/// What the data gives a model. Fields and numeric features are in order of name, and names are in lower
/// case.
class Schema {
 public:
  explicit Schema(std::shared_ptr<detail::Features> features) : features_(std::move(features)) {}

  Index numeric_width() const { return std::ssize(numeric_names()); }
  const std::vector<std::string>& numeric_names() const;

  /// Values of one of these that about as many training rows lie between, from low to high; none with
  /// --numeric-encoding log, or for a vector.
  std::vector<float> numeric_quantiles(Index input) const;

  /// All fields: categories, ids, the buckets of numeric features (NAME#bucket), and then lists.
  Fields categorical() const;
  Fields single_valued() const;
  Fields lists() const;
  // The single-valued fields that repeat a dense input.
  Fields buckets() const;
  Fields whole_numbers() const;
  /// Those that times give: NAME#hour, NAME#weekday and, for years of data, NAME#day and NAME#month.
  Fields calendar() const;
  /// Throws, and lists the fields, for an unknown name.
  Fields fields(const std::vector<std::string>& names) const;
  /// One field whose value is the combination of these single-valued ones.
  Fields cross(const std::vector<std::string>& names) const;
  /// Those that --cross asks for.
  Fields crosses() const;
  /// The fields and crosses of --statistics, for an `IdStatistics`. By default a trainer picks them from the
  /// data.
  Fields statistics() const;

  /// Lists that run in parallel, such as earlier items and their categories, and for each the single-valued
  /// field with the same ids.
  struct History {
    Fields lists, candidates;
    Index longest;  ///< as --keep-last says; 0 for no limit
  };
  /// All that --share has made. Throws if there is none.
  std::vector<History> histories() const;

  /// The label, and then the other columns to predict.
  std::vector<Target> targets() const;
  /// How many values an output for one of these has: its classes, or else 1.
  Index output_width(std::size_t target = 0) const;
  /// The best constant output for one of these, such as the logit of the click rate: a start for the last
  /// bias.
  double base_output(std::size_t target = 0) const;

 private:
  std::shared_ptr<detail::Features> features_;
};

}  // namespace shardgrad::ctr
