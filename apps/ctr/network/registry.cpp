#include "shardgrad/apps/ctr/network/registry.h"
#include <cerrno>
#include "shardgrad/apps/ctr/models/bst.h"
#include "shardgrad/apps/ctr/models/dcn_v2.h"
#include "shardgrad/apps/ctr/models/deepfm.h"
#include "shardgrad/apps/ctr/models/din.h"
#include "shardgrad/apps/ctr/models/dlrm.h"
#include "shardgrad/apps/ctr/models/esmm.h"
#include "shardgrad/apps/ctr/models/lr.h"
#include "shardgrad/apps/ctr/models/mmoe.h"
#include "shardgrad/apps/ctr/models/ple.h"
#include "shardgrad/apps/ctr/models/tabular.h"
#include "shardgrad/apps/ctr/models/wide_deep.h"

namespace shardgrad::ctr::detail {

ModelRegistry::ModelRegistry(std::string program, ModelType type)
    : program_(std::move(program)), own_(std::move(type)) {
  own_settings_.section("Model", cli::Lifetime::network);
  Flags flags(own_settings_);
  own_->add_flags(flags);
}

ModelRegistry::ModelRegistry(ModelType type)
    : ModelRegistry(program_invocation_short_name, std::move(type)) {}

bool ModelRegistry::is_among(const TrainConfig::Model& model,
                             std::initializer_list<Architecture> some) const {
  return !own_ && std::ranges::count(some, *model.architecture) > 0;
}

AnyModel ModelRegistry::make(const TrainConfig::Model& model, const Scope& vars, const Schema& schema) const {
  const Settings settings{.dim = *model.dim, .hidden = *model.hidden, .dropout = *model.dropout};
  if (own_) return own_->make(vars, schema, settings);
  switch (*model.architecture) {
    case Architecture::lr:
      return make_model<LogisticRegression>(vars, schema, settings);
    case Architecture::fm:
      return make_model<FactorizationMachine>(vars, schema, settings);
    case Architecture::wide_deep:
      return make_model<WideAndDeep>(vars, schema, settings);
    case Architecture::dcn_v2:
      return make_model<DcnV2>(vars, schema, settings, *model.cross_layers);
    case Architecture::dlrm:
      return make_model<Dlrm>(vars, schema, settings);
    case Architecture::din:
      return make_model<DeepInterestNetwork>(vars, schema, settings);
    case Architecture::bst:
      return make_model<BehaviorSequenceTransformer>(vars, schema, settings, *model.heads);
    case Architecture::mmoe:
      return make_model<MixtureOfExperts>(vars, schema, settings, *model.experts);
    case Architecture::ple:
      return make_model<LayeredExtraction>(vars, schema, settings, *model.experts);
    case Architecture::esmm:
      return make_model<EntireSpaceModel>(vars, schema, settings);
    case Architecture::tabular:
      return make_model<TabularModel>(vars, schema, settings, model.pieces.value());
    case Architecture::deepfm:
      break;
  }
  return make_model<DeepFm>(vars, schema, settings);
}

}  // namespace shardgrad::ctr::detail
