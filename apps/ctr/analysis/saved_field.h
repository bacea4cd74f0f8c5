#pragma once

#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::ctr::detail {

struct FieldVectors {
  Index width = 0;
  std::vector<std::string> tokens;   ///< that have a vector
  std::vector<std::string> unknown;  ///< and the others
  std::vector<float> values;
};

/// The vectors that a saved model has for the ids of one column. Every function is a collective.
class SavedField {
 public:
  /// `variable` names the table where the model has several.
  SavedField(const std::string& path, const std::string& field, std::string variable,
             const Communicator& world);

  /// The distinct tokens of a column, by default the field's, in order of appearance. Only rank 0 gets them.
  std::vector<std::string> tokens_in(const Dataset& data, const std::string& column,
                                     const TextLayout& layout) const;
  FieldVectors look_up(std::vector<std::string> tokens) const;

 private:
  Communicator world_;
  Checkpoint model_;
  DataSchema schema_;
  std::set<std::string> linear_tables_;
  int column_;
  std::string variable_;
};

}  // namespace shardgrad::ctr::detail
