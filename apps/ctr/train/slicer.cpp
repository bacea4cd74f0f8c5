#include "shardgrad/apps/ctr/train/slicer.h"

#include "shardgrad/apps/ctr/network/statistic_tables.h"
#include "shardgrad/apps/ctr/train/holdout.h"
#include "shardgrad/io/schema/time_columns.h"

namespace shardgrad::ctr::detail {

Slicer::Slicer(const RowSample& sample, const DataSchema& schema, const TrainConfig& config,
               const std::function<bool(Index)>& is_trained, bool has_earlier_rows, KnownRows known)
    : random_(Random(*config.training.seed).fork("slices")), known_(std::move(known)) {
  const TrainConfig::Validation& settings = config.validation;
  std::vector<double> places;
  if (const int own = schema.row_time(); own >= 0) {
    const SampledTimes sampled(sample, schema);
    for (std::size_t i = 0; i < sampled.rows.size(); ++i) {
      const std::optional<double> time = sampled.by_column.at(own)[i];
      if (time && is_trained(sampled.rows[i].number)) places.push_back(*time);
    }
    std::ranges::sort(places);
    if (has_earlier_rows || (!places.empty() && places.front() < places[places.size() * 2 / 3]))
      rule_ = Rule::time;
  }
  const std::string by = rule_ == Rule::time   ? HoldoutBy::random
                         : settings.holdout_by ? *settings.holdout_by
                                               : usual_holdout_by(settings, sample, schema);
  if (const std::string& ranked = schema.targets.front().group; !ranked.empty()) {
    if (rule_ != Rule::time) rule_ = Rule::group;
    group_ = ranked;
  } else if (by == HoldoutBy::tail) {
    rule_ = Rule::place;
    places.clear();
    sample.for_each_run([&](std::span<const Row> run) {
      for (const Row& row : run) {
        if (is_trained(row.number)) places.push_back(static_cast<double>(row.number));
      }
    });
  } else if (by != HoldoutBy::random && schema.find(by) != schema.row_time()) {
    rule_ = Rule::group;
    group_ = by;
  }
  for (std::size_t slice = 1; is_ordered() && !places.empty() && slice < kSlices; ++slice)
    cuts_.push_back(places[slice * places.size() / kSlices]);
}

int Slicer::operator()(const RowPlace& row) const {
  const int first = known_.holds(row.number, row.time) ? kKnownRow : 0;
  if (!is_ordered()) return first + static_cast<int>(random_.below(kSlices, row.group.value_or(row.number)));
  // A row without a time might be of any, so no other row sees it.
  const double place = rule_ == Rule::time ? row.time.value_or(HUGE_VAL) : static_cast<double>(row.number);
  return first + static_cast<int>(std::ranges::upper_bound(cuts_, place) - cuts_.begin());
}

}  // namespace shardgrad::ctr::detail
