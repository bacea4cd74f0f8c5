#include "shardgrad/apps/ctr/id_statistics.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad::ctr {

IdStatistics::IdStatistics(const Scope& vars, const Fields& fields)
    : fields_(fields.size()), group_(fields.features_->statistics.size()) {
  if (fields_ > 0) fields.features_->statistics.emplace_back(vars, fields.fields_);
}

Tensor IdStatistics::operator()(const Block& x) const {
  // A rate is smoothed by so many rows of the usual rate.
  static const float kPriorRows = knob("PRIOR", 3), kRate = knob("RS", 0.5), kCount = knob("CS", 0.25),
                     kPrior2 = knob("PRIORB", 20), kSat = knob("SAT", 2);
  Tensor result = Tensor::empty({x.size(), width()});
  if (fields_ == 0) return result;
  const detail::DataSchema& schema = x.data().features->data;
  const bool is_binary = schema.targets.front().task == Task::binary;
  const float scale = schema.columns[schema.find(schema.targets.front().column)].scale;
  const std::vector<detail::Tally> tallies =
      x.data().features->statistics[group_].read(x.data().statistic_keys[group_], x.data().examples.slices);
  float* out = result.data<float>();
  for (auto row = tallies.begin(); row != tallies.end(); row += fields_ + 1, out += width()) {
    const detail::Tally& all = row[fields_];
    const float usual =
        is_binary ? (all.labels + 0.5F) / (all.rows + 1) : all.labels / std::max(all.rows, 1e-9F);
    for (Index f = 0; f < fields_; ++f) {
      const auto rate_with = [&](float prior) {
        const float excess = (row[f].labels - row[f].rows * usual) / (row[f].rows + prior);
        return is_binary ? kRate * detail::plain::log(std::max(1e-3F, 1 + excess / usual) /
                                                      std::max(1e-3F, 1 - excess / (1 - usual)))
                         : excess * scale;
      };
      out[f] = rate_with(kPriorRows);
      out[fields_ + f] = kCount * detail::plain::log(1 + row[f].rows);
      if (kPer > 2) out[2 * fields_ + f] = 1 - row[f].rows / (row[f].rows + kSat) - 0.5F;
      if (kPer > 3) out[3 * fields_ + f] = rate_with(kPrior2);
    }
  }
  return result;
}

}  // namespace shardgrad::ctr
