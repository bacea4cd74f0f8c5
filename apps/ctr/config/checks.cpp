#include "shardgrad/apps/ctr/config/settle.h"

#include <functional>
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::ctr::detail {

void check_combinations(const TrainConfig& config, bool has_eval) {
  const TrainConfig::Columns& columns = config.columns;
  if (config.search.effort.is_set() && *config.search.effort != 1 && !*config.search.automatic)
    refuse("`effort` needs `auto`");
  const bool names_positives = !columns.positive->empty();
  if (names_positives && columns.label_threshold) refuse("give `positive` or `label_threshold`, not both");
  if ((*columns.task == Task::regression || *columns.task == Task::multiclass) &&
      (names_positives || columns.label_threshold))
    refuse("`positive` and `label_threshold` do not go with `task regression` or `task multiclass`");

  const auto require_extra = [&](const std::string& column, std::string_view named_by) {
    if (std::ranges::none_of(*columns.extra_labels, std::bind_front(same_name, column)))
      refuse("{}: column {} is not among `extra_labels`", setting(named_by), quote(column));
  };
  for (const std::string& column : *columns.extra_regression) require_extra(column, "extra_regression");
  for (const auto& [column, value] : *columns.extra_positive) {
    require_extra(column, "extra_positive");
    if (std::ranges::any_of(*columns.extra_regression, std::bind_front(same_name, column)))
      refuse("column {} is named by both `extra_positive` and `extra_regression`", quote(column));
  }

  const TrainConfig::Growth& growth = config.growth;
  const bool is_dynamic = *config.model.tables == TableKind::dynamic;
  const bool is_limited = *growth.min_count > 1 || *growth.max_keys > 0 || *growth.ttl_steps > 0 ||
                          growth.table_memory || *growth.row_precision == Precision::bf16;
  if (config.model.hidden->empty()) refuse("`hidden` needs at least one width");
  if (is_dynamic && config.model.rows)
    refuse("`rows` needs `tables sharded`; dynamic tables grow by themselves");
  if (!is_dynamic && is_limited)
    refuse(
        "`min_count`, `max_keys`, `ttl_steps`, `table_memory` and `row_precision bf16` need `tables "
        "dynamic`");
  if (*growth.eviction == Eviction::least_frequent && (*growth.max_keys == 0 || *growth.ttl_steps > 0))
    refuse("`eviction least_frequent` needs `max_keys`, and does not go with `ttl_steps`");

  if (!config.run.warm_start_only->empty() && !config.run.warm_start)
    refuse("`warm_start_only` needs `warm_start`");
  if (config.stops_early() && !has_eval && config.validation.holdout == 0)
    refuse("with `holdout 0` there is nothing to validate on; give `eval`, `epochs` or `steps`");
}

void settle_paths(TrainConfig& config, TrainingData& data) {
  record_paths(data.train, config.data.train);
  record_paths(data.eval, config.data.eval);
  settle_start(config.run);
  if (config.training.teacher) config.training.teacher = absolute_path(*config.training.teacher);
  for (Defaulted<std::vector<FieldFile>>* files :
       {&config.model.init_embedding, &config.model.embedding_tokens}) {
    std::vector<FieldFile> all = **files;
    for (FieldFile& file : all) file.path = absolute_path(file.path);
    if (!all.empty()) *files = all;
  }
}

}  // namespace shardgrad::ctr::detail
