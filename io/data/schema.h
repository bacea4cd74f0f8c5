#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardgrad/dist/metrics.h"
#include "shardgrad/io/text/text_source.h"

namespace shardgrad::detail {

enum class Role : std::uint8_t {
  ignored,
  target,
  weight,
  numeric,
  whole,  ///< whole numbers, which may be amounts or ids and so are given to the model as both
  categorical,
  list,
};

/// How amounts reach the model: as sign(x) log(1 + |x|); as the id of a quantile; or as that id and the
/// standardised logarithm.
enum class Encoding : std::uint8_t { log, buckets, both };

struct Column {
  std::string name;
  Role role = Role::ignored;
  char list_separator = 0;
  std::vector<float> boundaries;  ///< between buckets
  float centre = 0, scale = 1;    ///< of an amount's logarithm, or of a regression target

  bool is_amount() const { return role == Role::numeric || role == Role::whole; }
};

struct TargetSpec {
  std::string column;
  Task task = Task::binary;
  std::vector<std::string> positive;
  std::optional<double> threshold;
  std::string negative;  ///< beside `positive`, the other values seen; only for people, and not saved

  /// Nothing if the cell is no label of this kind.
  std::optional<float> parse(std::string_view cell, bool decimal_comma) const;
};

/// What the entries of a sparse line are.
enum class SparseMode : std::uint8_t { bag, positions, columns, fields };
/// The list column of a sparse format that takes every entry that no other column does.
constexpr std::string_view kOtherEntries = "other";
/// Its name where it is the only one.
constexpr std::string_view kAllEntries = "features";

/// What the columns mean. It is inferred once, and then kept with the model.
struct DataSchema {
  Format format = Format::csv;
  SparseMode sparse_mode = SparseMode::bag;
  bool has_header = false;
  Encoding encoding = Encoding::both;
  std::vector<Column> columns;      ///< in the order of the first training file
  std::vector<TargetSpec> targets;  ///< the label first

  /// The column of that name in any case, or -1.
  int find(std::string_view name) const;
  /// The same, but throws an error that names `flag` and the columns.
  int require(std::string_view name, std::string_view flag) const;
  /// The field name under which the ids of a field are hashed. A libsvm index is one feature at any position.
  std::string key_field(std::string_view field) const;
  /// For files that are to be read with this schema.
  LayoutHints hints() const;

  std::string to_json() const;
  static DataSchema from_json(const std::string& text);
};

/// The model's inputs. They are in order of name, so that the order of a file's columns does not matter.
struct Inputs {
  explicit Inputs(const DataSchema& schema);

  struct Slots {
    int dense = -1, id = -1, bucket = -1, list = -1;
  };
  std::vector<Slots> slots;  ///< by column
  std::vector<std::string> dense, fields, lists;
};

/// A table of the columns and their roles, for people.
std::string describe(const DataSchema& schema);

/// What the user says about columns; the rest is inferred.
struct ColumnOptions {
  std::vector<TargetSpec> targets;  ///< the label first; its column may be left empty
  std::string weight;
  std::vector<std::string> numeric, categorical, ignore;
  std::vector<std::pair<std::string, char>> lists;
  Encoding encoding = Encoding::both;

  /// The names that a header is expected to hold.
  std::vector<std::string> names() const;
};

/// Infers from evenly spaced records, the same on every rank, and warns of columns that look useless.
DataSchema infer_schema(const Dataset& data, const ColumnOptions& options);

/// For evaluation data: one class there mostly means that it spells its labels in another way.
void warn_of_one_class(const Dataset& data, const DataSchema& schema);
/// For data that the schema was not inferred from: amounts such as 1.234 that may stand for 1234.
void warn_of_doubtful_numbers(const Dataset& data, const DataSchema& schema);

}  // namespace shardgrad::detail
