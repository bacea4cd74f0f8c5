#pragma once

#include <span>

#include "shardgrad/core/kernels/short_keys.h"
#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/schema/binding.h"

namespace shardgrad::detail {

struct EncoderOptions {
  Labels labels = Labels::required;
  std::string group;                  ///< a column to hash into `groups`
  std::vector<std::string> copy;      ///< columns for `copies`
  std::string copy_setting = "copy";  ///< that names them, for messages
  double negative_weight = 1;         ///< a factor on the weight of rows whose label is 0
  double weight_scale = 1;            ///< and one on all weights
};

/// Makes features of a source's cells. Threads may encode together.
class Encoder {
 public:
  /// Throws if a part lacks a column. The schema and the source must outlive the encoder.
  Encoder(const DataSchema& schema, const Source& source, EncoderOptions options = {});
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  const Source& source() const { return *source_; }
  const DataSchema& schema() const { return *schema_; }
  /// Whether examples have `weights`.
  bool has_weights() const;
  Examples encode(std::span<const Row> rows) const;

 private:
  class Writer;

  // What to do with the cells of one column.
  struct Plan {
    Role role = Role::ignored;
    Spelling spelling = Spelling::exact;
    Inputs::Slots slots;
    std::uint64_t seed = 0;  // of its ids
    const Column* column = nullptr;

    std::vector<float> boundaries;            // filled up with infinity to a multiple of 16
    std::vector<std::uint8_t> small_buckets;  // of the numbers 0, 1, 2..., which counts mostly are
    std::vector<Index> bucket_keys;           // the last for a missing value
    std::vector<int> targets;
  };

  struct CellPlan {
    std::size_t cell;
    const Plan* plan;
  };

  // Ids in neighbouring cells, or nearly so, which text hashes together.
  struct IdGroup {
    std::size_t first_cell;
    std::vector<std::pair<int, int>>
        slots;                 // each id's cell, counted from there, and its place among the keys
    std::uint64_t wanted = 0;  // a bit for each of these cells
    std::vector<const Plan*> by_cell;
    ShortKeys short_keys;
  };

  struct PartPlan {
    std::vector<CellPlan> ids, numbers, others;  // apart, so that the loops over them do not branch on roles
    std::vector<CellPlan> typed;                 // the part's `typed_cells`, which are in none of those
    std::vector<IdGroup> id_groups;
    int group = -1;
    std::vector<int> copies;
  };

  Plan plan_column(std::size_t column) const;
  PartPlan plan_part(const Part& part) const;
  static IdGroup group_of(std::span<const CellPlan> ids);

  const DataSchema* schema_;
  const Source* source_;
  EncoderOptions options_;
  Inputs inputs_;
  SparseBinding sparse_;
  std::vector<Plan> plans_;  // by column
  std::vector<PartPlan> parts_;
};

}  // namespace shardgrad::detail
