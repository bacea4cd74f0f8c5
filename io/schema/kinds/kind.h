#pragma once

// A kind of column says how its cells are recognised, fitted, described, profiled and encoded. Each kind is
// one source in this folder. To add one, give it a `Role` and a row of `kRoles`; if it is to be recognised,
// let `ColumnSurvey` count the evidence.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/column_survey.h"
#include "shardgrad/io/schema/profile.h"

namespace shardgrad::detail {

class ColumnKind;

/// What the encoder works out once for a column.
struct ColumnPlan {
  const Column* column = nullptr;
  const ColumnKind* kind = nullptr;  ///< null unless the column is a feature
  Spelling spelling = Spelling::exact;
  Inputs::Slots slots;
  std::uint64_t seed = 0;    ///< of the hashes of its ids
  std::vector<int> targets;  ///< the schema's targets that read the column

  // Of a column with buckets.
  std::vector<float> boundaries;            ///< filled up with infinity to a multiple of 16
  std::vector<std::uint8_t> small_buckets;  ///< of the numbers 0, 1, 2..., which counts mostly are
  std::vector<Index> bucket_keys;           ///< the last is that of a missing value

  std::vector<Index> calendar_keys;  ///< of a time: those of each period in turn
};

/// What a cell makes of its row, from best to worst. Only scoring keeps a row whose label or weight cannot be
/// read, as `unlabelled`.
enum class Verdict : std::uint8_t { ok, unlabelled, bad };

/// The features of the row that is being encoded, by the slots of `Inputs`.
struct RowFeatures {
  struct List {
    std::vector<std::pair<Index, float>> entries;  ///< keys and their weights
    std::vector<Index> gaps;                       ///< for each empty place, how many entries precede it
  };

  Labels labels = Labels::required;
  float* dense = nullptr;
  Index* keys = nullptr;
  std::vector<List> lists;
  std::optional<double> time;
  std::vector<std::pair<const ColumnPlan*, std::optional<double>>> other_times;
  std::string problem;  ///< the reason for a verdict other than `ok`

  [[gnu::cold]] Verdict reject(const ColumnPlan& plan, std::string_view cell, std::string_view why) {
    const std::string& key = plan.column->joined_by;
    problem = fmt::format(", column {}{}: {} {}", quote(plan.column->name),
                          key.empty() ? "" : " of the table joined by " + quote(key), quote(cell), why);
    return Verdict::bad;
  }
};

/// Kinds have no state: what they learn of a column goes into its `Column`, which is saved with the model.
class ColumnKind {
 public:
  virtual ~ColumnKind() = default;

  /// The role of a column that nobody has named, if its sampled cells show that it is of this kind.
  virtual std::optional<Role> recognise(ColumnSurvey& /*seen*/, const std::string& /*name*/) const {
    return std::nullopt;
  }
  /// Notes what `fit` needs of a sampled cell, where the column's role is known beforehand.
  virtual void survey(const Column& /*column*/, const Cell& /*cell*/, const DataSchema& /*schema*/,
                      ColumnSurvey& /*seen*/) const {}
  /// Sets how the column is encoded, for data of `rows` rows.
  virtual void fit(ColumnSurvey& /*seen*/, const DataSchema& /*schema*/, Index /*rows*/,
                   Column& /*column*/) const {}
  /// In a warm start, takes over whatever the earlier model's weights depend on. `before` is of this kind.
  virtual void inherit(const DataSchema& /*earlier*/, const Column& /*before*/, Column& /*column*/) const {}

  /// Adds the column's inputs to those of the model, and returns their places.
  virtual Inputs::Slots add_inputs(const Column& column, const DataSchema& schema, Inputs& inputs) const = 0;
  /// What the table of columns says after the name.
  virtual std::vector<std::string> details(const Column& /*column*/) const { return {}; }

  /// The most ids that `profile` takes from one cell, or nothing if the kind has no profile.
  virtual std::optional<Index> profiled_ids(const Column& /*column*/) const { return std::nullopt; }
  virtual void profile(const Column& /*column*/, const Cell& /*cell*/, ColumnSample& /*sample*/) const {}

  /// Completes a plan with the tables that `encode` needs.
  virtual void prepare(const Inputs& /*inputs*/, ColumnPlan& /*plan*/) const {}
  /// Writes a cell's features. Eight bytes can be read from the start of its text.
  virtual Verdict encode(const ColumnPlan& plan, const Cell& cell, RowFeatures& row) const = 0;
};

const ColumnKind& number_kind();
const ColumnKind& id_kind();
const ColumnKind& list_kind();
const ColumnKind& vector_kind();
const ColumnKind& time_kind();

struct RoleTraits {
  Role role;
  std::string_view title;  ///< in the table of columns
  const ColumnKind& (*kind)();
};

/// The roles of features, in the order in which they are shown, and in which their kinds may recognise a
/// column.
inline constexpr std::array kRoles = {
    RoleTraits{Role::numeric, "numeric", number_kind},
    RoleTraits{Role::whole, "numeric and id", number_kind},
    RoleTraits{Role::categorical, "categorical", id_kind},
    RoleTraits{Role::list, "list", list_kind},
    RoleTraits{Role::vector, "vector", vector_kind},
    RoleTraits{Role::time, "time", time_kind},
};

/// Null for a role that is no feature.
inline const ColumnKind* kind_of(Role role) {
  const auto found = std::ranges::find(kRoles, role, &RoleTraits::role);
  return found == kRoles.end() ? nullptr : &found->kind();
}

/// Appends an input's name, and returns its slot.
inline int add_input(std::vector<std::string>& names, std::string name) {
  names.push_back(std::move(name));
  return static_cast<int>(names.size()) - 1;
}

/// The reason to reject a list in a column of single values.
constexpr std::string_view kNoSingleValue = "is a list, but the column takes single values";

/// `hash_text` as a key, but inlined for short tokens, where it is a few instructions.
[[gnu::flatten]] inline Index key_of(std::string_view token, std::uint64_t seed) {
  if (token.size() <= 16) return static_cast<Index>(XXH3_64bits_withSeed(token.data(), token.size(), seed));
  return static_cast<Index>(hash_text(token, seed));
}

}  // namespace shardgrad::detail
