#pragma once

#include "shardgrad/apps/ctr/search/held_out.h"

namespace shardgrad::ctr::detail {

/// Each held-out row's key in each single-valued field. Beyond a limit, only the first rows are kept.
class FieldKeys {
 public:
  FieldKeys(const DataSchema& schema, Index rows);

  void add(const Examples& examples);

  std::vector<std::string> names;
  std::vector<std::vector<Index>> keys;  ///< by field

 private:
  Index rows_left_;
};

/// Combinations of fields that explain what a model gets wrong, the best first, as --cross takes them.
/// `outputs` are that model's for rows that it was not trained on. Local, and the same on every rank.
std::vector<std::string> find_crosses(const FieldKeys& fields, const HeldOut& rows,
                                      std::span<const float> outputs);

}  // namespace shardgrad::ctr::detail
