#include "shardgrad/apps/ctr/models/dcn_v2.h"
#include "shardgrad/apps/ctr/models/deepfm.h"
#include "shardgrad/apps/ctr/models/dlrm.h"
#include "shardgrad/apps/ctr/models/lr.h"
#include "shardgrad/apps/ctr/models/wide_deep.h"
#include "shardgrad/apps/ctr/programs/programs.h"

namespace shardgrad::ctr::detail {

ModelType built_in_models() {
  struct Choice {
    std::string name = "deepfm";
    Index cross_layers = 2;
  };
  const auto choice = std::make_shared<Choice>();
  ModelType type{.built_in = true};
  type.is_shallow = [choice] { return choice->name == "lr" || choice->name == "fm"; };
  type.add_flags = [choice](Flags& flags) {
    flags.add("model", choice->name, "the network", {"lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm"});
    flags.add("cross-layers", choice->cross_layers, "cross layers of dcn_v2");
  };
  type.make = [choice](const Scope& vars, const Schema& schema, const Settings& settings) {
    if (choice->name == "lr") return make_model<LogisticRegression>(vars, schema, settings);
    if (choice->name == "fm") return make_model<FactorizationMachine>(vars, schema, settings);
    if (choice->name == "wide_deep") return make_model<WideAndDeep>(vars, schema, settings);
    if (choice->name == "dcn_v2") return make_model<DcnV2>(vars, schema, settings, choice->cross_layers);
    if (choice->name == "dlrm") return make_model<Dlrm>(vars, schema, settings);
    return make_model<DeepFm>(vars, schema, settings);
  };
  return type;
}

}  // namespace shardgrad::ctr::detail
