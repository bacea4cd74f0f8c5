#include "shardgrad/apps/retrieval/model/recipe.h"

#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/io/schema/stored.h"

namespace shardgrad::retrieval {

// NOLINTBEGIN(*-avoid-c-arrays)
NLOHMANN_JSON_SERIALIZE_ENUM(ListSource, {{ListSource::popular, "popular"},
                                          {ListSource::trending, "trending"},
                                          {ListSource::repeat, "repeat"},
                                          {ListSource::neighbours, "neighbours"},
                                          {ListSource::towers, "towers"}})
// NOLINTEND(*-avoid-c-arrays)
SHARDGRAD_STORED(Blend, sources, weights)
SHARDGRAD_STORED(HalfLives, trending, repeat, neighbours, reach)
SHARDGRAD_STORED(Recipe, blend, half_lives, keeps_seen, now, mean_weight)
SHARDGRAD_STORED(ModelCard, file, user_features, item_features, time_format, user_spelling, item_spelling,
                 label, recipe, has_shared_clock, has_repeats, has_sessions, item_type, program)

std::string name_of(ListSource source, const TrainConfig& config) {
  if (source != ListSource::towers) return Document(source);
  if (config.model.own) return config.model.own->code.name;
  if (config.is(Architecture::sasrec)) return "sasrec";
  return config.is(Architecture::two_tower) || config.columns.has_features() ? "two_tower" : "mf";
}

ModelCard ModelCard::of(const Record& record, const std::string& path) {
  record.require_kind(ModelKind::retrieval, path);
  return read_strictly<ModelCard>(record.model, path);
}

void ModelCard::require_built_by(const TrainConfig& config, const std::string& path) const {
  if (!program.empty()) require_code(program, config.model.own ? &config.model.own->settings : nullptr, path);
  if (program.empty() && config.model.own)
    fail<InputError>("{} holds a built-in model; use train_retrieval, without a plug-in", path);
}

Document ModelCard::to_document() const { return *this; }

}  // namespace shardgrad::retrieval
