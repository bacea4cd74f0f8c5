#include "shardgrad/apps/ctr/config/built_in_models.h"

#include <bit>
#include <cmath>

#include "shardgrad/apps/ctr/config/settle.h"
#include "shardgrad/apps/ctr/models/bst.h"
#include "shardgrad/apps/ctr/models/dcn_v2.h"
#include "shardgrad/apps/ctr/models/deepfm.h"
#include "shardgrad/apps/ctr/models/din.h"
#include "shardgrad/apps/ctr/models/dlrm.h"
#include "shardgrad/apps/ctr/models/esmm.h"
#include "shardgrad/apps/ctr/models/fm.h"
#include "shardgrad/apps/ctr/models/lr.h"
#include "shardgrad/apps/ctr/models/mmoe.h"
#include "shardgrad/apps/ctr/models/ple.h"
#include "shardgrad/apps/ctr/models/tabular.h"
#include "shardgrad/apps/ctr/models/wide_deep.h"

namespace shardgrad::ctr::detail {
namespace {

using Sizes = TrainConfig::Model;

// The constructor gets the `Extra` settings after the usual ones.
template <class Network, auto... Extra>
AnyModel make(const Sizes& model, const Scope& vars, const Schema& schema) {
  return make_model<Network>(vars, schema, sizes_of(model), *(model.*Extra)...);
}

void tabular_defaults(TrainConfig& config, const RunFacts& facts) {
  constexpr Index kRowsPerPiece = 50;
  const Index numeric = std::max<Index>(1, std::ranges::count_if(facts.schema->columns, &Column::is_numeric));
  unless_set(config.model.pieces, std::clamp<Index>(facts.rows / numeric / kRowsPerPiece, 1, 8));
  if (!config.model.hidden.is_set()) config.model.hidden = std::vector<Index>{128, 64};
  if (!config.model.dropout.is_set()) config.model.dropout = 0.15;
  TrainConfig::Training& training = config.training;
  unless_set(training.average_weights, YesNo::yes);
  if (training.optimizer || training.dense_optimizer) return;
  unless_set(training.lr, 0.06);
  // A large batch gives work to many cores. This model trains as well with one that grows with the root of
  // the data, if Adam's fewer steps are longer; `fm` and `deepfm` do not.
  constexpr Index kPlainBatch = 4096, kLargestBatch = 65'536;
  const auto grown = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(12 * std::sqrt(facts.rows))));
  if (facts.rows >= kLargeDataRows) unless_set(training.batch_size, std::min(grown, kLargestBatch));
  if (const Index batch = std::min(training.batch_size.value_or(0), kLargestBatch); batch > kPlainBatch)
    unless_set(training.dense_lr, *training.lr / 50 * std::sqrt(static_cast<double>(batch) / kPlainBatch));
}

constexpr auto kBuiltInModels = std::to_array<BuiltInModel>({
    {"lr", make<LogisticRegression>, {.is_shallow = true, .has_linear_weights = true}},
    {"fm", make<FactorizationMachine>, {.is_shallow = true, .has_linear_weights = true}},
    {"wide_deep", make<WideAndDeep>, {.has_linear_weights = true}},
    {"deepfm", make<DeepFm>, {.has_linear_weights = true}},
    {"dcn_v2", make<DcnV2, &Sizes::cross_layers>, {}, "cross-layers"},
    {"dlrm", make<Dlrm>, {.only_multiplies_ids = true}},
    {"din", make<DeepInterestNetwork>, {.needs_history = true}},
    {"bst", make<BehaviorSequenceTransformer, &Sizes::heads>, {.needs_history = true}, "heads"},
    {"mmoe", make<MixtureOfExperts, &Sizes::experts>, {.takes_extra_labels = true}, "experts"},
    {"ple", make<LayeredExtraction, &Sizes::experts>, {.takes_extra_labels = true}, "experts"},
    {"esmm", make<EntireSpaceModel>, {.takes_extra_labels = true, .learns_a_funnel = true}},
    {"tabular",
     make<TabularModel, &Sizes::pieces>,
     {.has_linear_weights = true, .damps_rare_ids = true},
     "pieces",
     tabular_defaults},
});

}  // namespace

std::span<const BuiltInModel> built_in_models() { return kBuiltInModels; }

}  // namespace shardgrad::ctr::detail
