#include "shardgrad/apps/ctr/network/blueprint.h"

#include <fnmatch.h>

#include "shardgrad/apps/ctr/config/optimizer.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad::ctr::detail {

namespace {

AnyModel make_blend(const ModelRegistry& models, const std::vector<BlendMember>& members,
                    const std::shared_ptr<Features>& features) {
  std::vector<std::pair<AnyModel, double>> networks;
  for (const BlendMember& member : members) {
    TrainConfig config;
    settings_of(config, nullptr).set(member.settings);
    features->root = features->store / "members" / std::to_string(networks.size());
    features->keeps_field_order = member.keeps_field_order;
    features->dim = *config.model.dim;
    features->crosses = *config.model.cross;
    features->statistic_names = [names = statistics_of(config)] { return names; };
    for (auto& [field, vectors] : features->pretrained) vectors.table.reset();
    networks.emplace_back(models.make(config.model, features->root, Schema(features)), member.weight);
  }
  AnyModel blend = networks.front().first;
  blend.declare = [networks](const Block& x, const Declaration& ids) {
    for (const auto& [network, weight] : networks) {
      if (network.declare) network.declare(x, ids);
    }
  };
  blend.forward = [networks](const Block& x) {
    Outputs blended;
    for (const auto& [network, weight] : networks) {
      const Outputs outputs = network.forward(x);
      blended.resize(outputs.size());
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Var part = weight * outputs[i].value;
        blended[i] = {outputs[i].name, blended[i].value.defined() ? blended[i].value + part : part};
      }
    }
    return blended;
  };
  return blend;
}

struct Share {
  Index fields = 0;
  Index values = 0;  // fields times width
  Index keys = 0;    // under `max_keys`
};

struct Survey {
  std::map<std::string, Share> tables;  // those that grow, by name
  Share total;
  Index frozen_keys = 0;
};

Index portion(Index whole, Index some, Index all) {
  return std::max<Index>(1, static_cast<Index>(Wide(whole) * some / all));
}

// By fields. Vectors matter more than statistics, so they get what those leave of their share.
void share_keys(Index keys, Index batch_size, Survey& survey) {
  Index fields = survey.total.fields;
  for (const Index all_keys = keys; auto& [name, share] : survey.tables) {
    if (!StatisticTables::are_named(name)) continue;
    share.keys = std::min(portion(all_keys, share.fields, survey.total.fields),
                          std::max(all_keys / kKeysForEachOfStatistics, batch_size * share.fields));
    keys -= share.keys;
    fields -= share.fields;
  }
  for (auto& [name, share] : survey.tables) {
    if (!StatisticTables::are_named(name)) share.keys = portion(keys, share.fields, fields);
  }
}

Survey survey(const Blueprint& blueprint, const CountFrozenKeys& count_frozen_keys) {
  Survey found;
  MemoryBudget trial = blueprint.memory;
  const auto note_table = [&](const std::string& name, DynamicOptions& options) {
    if ((options.grows && !blueprint.freezes(name)) || StatisticTables::are_named(name)) found.tables[name];
  };
  const BuiltModel model =
      blueprint.build({.before_allocating = std::bind_front(&MemoryBudget::add_variable, &trial),
                       .adjust_options = note_table,
                       .initializes = false});

  for (auto& [name, share] : found.tables) {
    for (const FieldGroup& group : model.features->groups)
      share.fields += group.table.name() == name ? group.size() : 0;
    for (const StatisticTables& tables : model.features->statistics)
      share.fields +=
          tables.totals.name() == name || tables.slices.name() == name ? std::ssize(tables.fields) : 0;
    share.fields = std::max<Index>(share.fields, 1);
    share.values = share.fields * model.features->store.get(name).shape()[1];
    found.total.fields += share.fields;
    found.total.values += share.values;
  }
  if (const Index keys = *blueprint.config.growth.max_keys; keys > 0) {
    found.frozen_keys = count_frozen_keys(*model.features);
    share_keys(std::max<Index>(1, keys - found.frozen_keys), blueprint.config.training.batch_size.value_or(1),
               found);
  }
  return found;
}

void apply_limits(const TrainConfig::Growth& growth, const Survey& shares, const std::string& name,
                  DynamicOptions& options) {
  // Statistics grow only as they are counted, and 16 bits cannot count.
  const bool holds_statistics = StatisticTables::are_named(name);
  if (*growth.row_precision == Precision::bf16 && options.dtype == DType::float32 && !holds_statistics)
    options.precision = Precision::bf16;
  if (!options.grows && !holds_statistics) return;
  if (*growth.min_count > 1) options.limits.min_count = *growth.min_count;
  if (*growth.ttl_steps > 0) options.limits.ttl_steps = *growth.ttl_steps;
  if (*growth.max_keys > 0) {
    options.limits.max_keys = shares.tables.at(name).keys;
    options.limits.eviction = *growth.eviction;
  }
  if (growth.table_memory)
    options.storage = {"hybrid",
                       portion(*growth.table_memory, shares.tables.at(name).values, shares.total.values)};
}

}  // namespace

std::vector<std::string> statistics_of(const TrainConfig& config) {
  const std::vector<std::string>& names = *config.model.statistics;
  return names.size() == 1 && same_name(names[0], kNoStatistics) ? std::vector<std::string>() : names;
}

std::shared_ptr<Features> make_features(const TrainConfig& config, const ModelCard& card,
                                        const StartingData& start, const VariableStore& store) {
  const TrainConfig::Model& model = config.model;
  const auto features = std::make_shared<Features>(card.schema, store);
  features->dim = *model.dim;
  features->keeps_field_order = card.keeps_field_order;
  features->ndcg_at = *config.validation.ndcg_at;
  features->rows = *model.tables == TableKind::sharded ? model.rows.value() : 0;
  features->partitions = config.run.partitions.value_or(store.communicator().size());
  features->crosses = *model.cross;
  features->statistic_names = [&config, is_multiclass = card.schema.targets.front().task == Task::multiclass,
                               choose = start.choose_statistics] {
    if (choose && !is_multiclass && !config.model.statistics.is_set()) choose();
    if (is_multiclass && !statistics_of(config).empty())
      refuse("`statistics` are rates of one label, and so do not go with `task multiclass`");
    return statistics_of(config);
  };
  for (const auto& [field, width] : card.widths) {
    const std::string owner = features->field(field, setting("init_embedding")).owner;
    if (!features->pretrained.emplace(owner, Pretrained{width}).second)
      refuse("`init_embedding` gives two files for the ids of field {}", quote(owner));
  }
  for (const std::string& field : *model.freeze) {
    const auto vectors = features->pretrained.find(features->field(field, setting("freeze")).owner);
    if (vectors == features->pretrained.end())
      refuse(
          "`freeze`: field {} has no pretrained vectors; give `init_embedding {}=FILE`, or see "
          "`freeze_variables`",
          quote(field), field);
    vectors->second.frozen = true;
  }
  for (const auto& [field, dim] : *model.field_dim) {
    const std::string owner = features->field(field, setting("field_dim")).owner;
    if (features->widths.emplace(owner, OwnWidth{dim}).first->second.dim != dim)
      refuse("`field_dim` gives two widths for the ids of field {}", quote(owner));
  }
  const std::vector<TargetSpec>& targets = card.schema.targets;
  features->start = start;
  features->start.base_outputs.resize(targets.size());
  features->task_weights.assign(targets.size(), 1);
  for (const auto& [column, weight] : *config.training.task_weights) {
    const auto target =
        std::ranges::find_if(targets, std::bind_front(same_name, column), &TargetSpec::column);
    if (target == targets.end())
      refuse("`task_weights`: column {} is neither the label nor among `extra_labels`", quote(column));
    features->task_weights[target - targets.begin()] = weight;
  }
  return features;
}

bool Blueprint::freezes(const std::string& variable) const {
  return std::ranges::any_of(*config.training.freeze_variables, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), variable.c_str(), 0) == 0;
  });
}

BuiltModel Blueprint::build(const CreationHooks& hooks) const {
  const VariableStore store(world, {.seed = static_cast<std::uint64_t>(*config.training.seed)});
  store.set_creation_hooks(hooks);
  const TrainConfig::Model& model = config.model;
  const std::shared_ptr<Features> features = make_features(config, card, start, store);
  BuiltModel built{features,
                   card.members.empty() ? models.make(model, store, Schema(features))
                                        : make_blend(models, card.members, features),
                   *model.precision};
  store.set_creation_hooks({});
  if (!features->crosses.empty() && !features->crosses_used)
    refuse("`cross`: this model does not use schema.crosses()");
  for (const auto& [field, vectors] : features->pretrained) {
    if (!vectors.table) refuse("`init_embedding`: this model has no Embedding of field {}", quote(field));
  }
  for (const auto& [field, width] : features->widths) {
    if (!width.is_used)
      refuse("`field_dim`: this model has no vector of field {} whose width can be chosen", quote(field));
  }
  for (const std::string& pattern : *config.training.freeze_variables)
    require_match(store, pattern, "freeze_variables");
  for (const AnyVariable& variable : store.variables()) {
    if (!freezes(variable.name())) continue;
    variable.freeze();
    features->frozen.insert(variable.name());
  }
  return built;
}

BuiltModel build_with_limits(const Blueprint& blueprint, const CountFrozenKeys& count_frozen_keys) {
  const TrainConfig::Growth& growth = blueprint.config.growth;
  const Survey shares =
      *growth.max_keys > 0 || growth.table_memory ? survey(blueprint, count_frozen_keys) : Survey();
  if (*growth.max_keys > 0 && *growth.max_keys <= shares.frozen_keys)
    refuse("`max_keys {}` leaves no room beside the {} frozen pretrained vectors", *growth.max_keys,
           shares.frozen_keys);

  const auto limit_table = [&](const std::string& name, DynamicOptions& options) {
    if (blueprint.freezes(name)) options.grows = false;
    apply_limits(growth, shares, name, options);
  };
  BuiltModel built =
      blueprint.build({.before_allocating = std::bind_front(&MemoryBudget::add_variable, &blueprint.memory),
                       .adjust_options = limit_table,
                       .initializes_shards = !blueprint.will_be_restored});
  for (StatisticTables& tables : built.features->statistics)
    apply_limits(growth, shares, tables.totals.name(), tables.limits);
  return built;
}

}  // namespace shardgrad::ctr::detail
