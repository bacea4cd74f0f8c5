#pragma once

#include <optional>
#include <string>
#include <vector>

#include <unordered_map>

#include "shardgrad/core/task.h"
#include "shardgrad/io/schema/ids.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// What a column is for. From `numeric` on they are features, each of a kind in kinds/.
enum class Role : std::uint8_t {
  ignored,
  target,
  weight,
  numeric,
  whole,  ///< whole numbers, which may be numeric features or ids and so are given to the model as both
  categorical,
  list,
  vector,  ///< a fixed number of dense inputs
  time,
};

enum class Period : std::uint8_t { hour, weekday, day, month };
inline std::string_view name_of(Period period) {
  return std::array{"hour", "weekday", "day", "month"}.at(static_cast<std::size_t>(period));
}

struct Bounds {
  double least = 0, most = 0;
};

struct TimeSpec {
  TimeFormat format = TimeFormat::plain;
  bool is_of_row = false;         ///< whether it says when the row happened
  std::vector<Period> periods;    ///< each gives an id
  std::optional<Bounds> trained;  ///< in seconds since 1970
  std::optional<Bounds> hours;    ///< of its distances in training, if it gives one
  std::optional<double> origin;   ///< of those, unless they count from the row's time
};

struct Column {
  std::string name;
  Role role = Role::ignored;
  char list_separator = 0;
  std::vector<float> boundaries;  ///< between buckets
  float centre = 0, scale = 1;  ///< of a numeric feature's logarithm, of a vector, or of a regression target
  Spelling spelling = Spelling::exact;
  std::string index;                   ///< of a libffm field that holds one number: that entry's
  std::string shares;                  ///< the column whose ids these are, if not its own
  Index keep_last = 0;                 ///< of a list's entries; 0 for all
  std::string lines_up_with;           ///< the first of the lists that have an entry for each of this one's
  Index width = 1;                     ///< of a vector
  std::optional<std::string> padding;  ///< the entry that only fills up its lists; empty for gaps
  bool takes_words = false;            ///< among whole numbers, as ids without a number
  bool is_always_filled = false;       ///< in training, so a short row that lacks it has been cut
  std::optional<TimeSpec> time;
  std::string joined_by;  ///< the column of keys, if a side table gives this one

  /// A numeric column of truth values reads them as 1 and 0.
  Spelling id_spelling() const {
    return is_numeric() && spelling != Spelling::exact ? Spelling::number : spelling;
  }
  /// Whether the model gets it as an input.
  bool is_feature() const;
  bool has_ids() const { return role == Role::categorical || role == Role::whole || role == Role::list; }
  bool has_words() const { return role == Role::list && list_separator == kBetweenWords; }
  bool is_numeric() const { return role == Role::numeric || role == Role::whole; }
};

struct TargetSpec {
  std::string column;
  Task task = Task::binary;
  std::vector<std::string> positive;
  std::optional<double> threshold;
  std::string negative;  ///< beside `positive`, the other values seen; only for people, and not saved

  bool may_be_missing = false;  ///< a row without it then only stays out of this task

  std::vector<std::string> classes;  ///< in the order of `class_less`; none while they are still to be found
  std::string group;                 ///< the column within whose values a ranking compares rows

  /// Of its output.
  Index width() const { return std::max<Index>(1, std::ssize(classes)); }
  /// A cell as a class, or nothing if it is missing.
  std::optional<std::string_view> class_in(std::string_view cell, bool decimal_comma) const;

  /// Whether labels must be 1/0, true/false or the like, since nothing else was said.
  bool reads_booleans() const { return task == Task::binary && !threshold && positive.empty(); }
  /// Whether labels are degrees of relevance.
  bool reads_grades() const { return task == Task::ranking && !threshold && positive.empty(); }
  bool means_the_same_as(const TargetSpec& other) const;
  /// Nothing if the cell is no label of this kind.
  std::optional<float> parse(std::string_view cell, bool decimal_comma) const;
};

/// Numbers by their value, and then other names in natural order.
bool class_less(std::string_view a, std::string_view b);

/// The name by which a sparse line's group is asked for.
constexpr const char* kSparseGroup = "qid";

/// Where the entries of a sparse line go that have no column of their own.
enum class SparseMode : std::uint8_t {
  bag,        ///< into one list
  positions,  ///< into a list for each position in the line; only stored models have this
  columns,    ///< there are none in the training data
  fields,     ///< into their libffm field's list
  ranges,     ///< into a list for each range of indices
  hashed,     ///< into one of several lists, by a hash of the index
  groups,     ///< into the list that has their index, or else into one that the line has left empty
};

/// Whether data must have the target and weight columns of its schema.
enum class Labels : std::uint8_t { required, optional };
/// The list column of a sparse format that takes every entry that no other column does.
constexpr std::string_view kOtherEntries = "other";
/// That column's name where it is the only one.
constexpr std::string_view kAllEntries = "features";

/// What the columns mean. It is inferred once, and then kept with the model.
struct DataSchema {
  FileFormat format = FileFormat::csv;
  SparseMode sparse_mode = SparseMode::bag;
  bool has_header = false;
  NumericEncoding encoding = NumericEncoding::both;
  std::vector<Column> columns;      ///< in the order of the first training file
  std::vector<TargetSpec> targets;  ///< the label first
  TextLayout layout;                ///< see `Part`

  // A sparse format's columns are the label, those for one index each, the lists, and the other entries.
  std::vector<Index> range_starts;
  Index hashed_lists = 0;
  std::vector<std::vector<Index>> index_groups;
  bool sorts_entries = false;  ///< so that their order in a line does not change a sum's last bits
  bool damps_values = false;   ///< an entry of a list weighs 1 + log(x) if its value x is above 1

  /// The column of that name in any case, or -1.
  int find(std::string_view name) const;
  /// The same, but throws an error that starts with `context` and lists the columns.
  int require(std::string_view name, std::string_view context) const;
  /// The column that says when a row happened, or -1.
  int row_time() const;
  /// For many searches: each named column, by its name in lower case.
  std::unordered_map<std::string, int> by_name() const;
  /// The field name under which a column's ids are hashed. A libsvm index is one feature in any list.
  std::string key_field(const Column& column) const;
  /// The key of one of a column's ids.
  Index key_of(const Column& column, std::string_view token) const;
  /// How to open data that is to be read with this schema.
  ReadHints hints(Labels labels = Labels::required) const;
};

/// The model's inputs. They are in order of name, so that the order of a file's columns does not matter.
struct Inputs {
  explicit Inputs(const DataSchema& schema);

  struct Slots {
    int dense = -1, id = -1, bucket = -1, list = -1;
    int dense_count = 0;
    int calendar = -1, calendar_count = 0;  ///< the fields of a time's periods
  };
  std::vector<Slots> slots;  ///< by column
  std::vector<std::string> dense, fields, lists;
};

/// Whether a name is that of row numbers: pandas writes none, and reads that back as "Unnamed: 0".
inline bool is_unnamed(std::string_view name) {
  return name.empty() || lower(name).starts_with("unnamed: ") || name == "__null_dask_index__";
}

/// sign(x) log(1 + |x|), the form in which a number reaches a model.
float signed_log(float value);

std::string describe(const TargetSpec& target);
/// A table of the columns and their roles, for people.
std::string describe(const DataSchema& schema);

}  // namespace shardgrad::detail
