#pragma once

#include <map>

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/schema/profile.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The widths of pretrained vectors, by field.
using VectorWidths = std::map<std::string, Index>;

/// One of the networks whose outputs a blend averages. Its variables are under members/NUMBER.
struct BlendMember {
  TrainConfig::Model model;
  double weight;
  std::string trial;  ///< the run that trained it, within the search's folder
};

/// What a saved model holds beside its variables and settings.
struct ModelCard {
  std::string program;  ///< empty for a built-in model
  DataSchema schema;
  VectorWidths widths;
  std::optional<DataProfile> profile;  ///< of the training data; models of release 1 have none
  std::vector<BlendMember> members;    ///< none unless it is a blend

  // For initial values, and not saved.
  std::vector<double> base_outputs;  ///< by target
  const Source* starting_data = nullptr;
  StartRows start_rows = StartRows::evenly_spaced;

  /// Throws for a blend, and names the member to take instead. `what` is the thing that was asked of it.
  void refuse_blend(std::string_view what, const std::string& path) const;

  /// Warns of what is odd in data that the model is to be run on. `expected` are columns that are there for
  /// another use.
  void check_input(const Source& data, const std::vector<std::string>& expected = {}) const;

  void save_to(Metadata& metadata) const;
  /// Throws if the trainer did not write the checkpoint.
  static ModelCard from(const Metadata& metadata, const std::string& path);
  /// Also throws if `models` cannot build it.
  static ModelCard from(const Metadata& metadata, const ModelRegistry& models, const std::string& path);
};

}  // namespace shardgrad::ctr::detail
