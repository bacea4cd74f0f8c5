#include "shardgrad/apps/ctr/id_statistics.h"

#include "shardgrad/apps/ctr/network/features.h"
#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad::ctr {

IdStatistics::IdStatistics(const Scope& vars, const Fields& fields)
    : fields_(fields.size()),
      group_(fields.features_->statistics.size()),
      hides_rows_(std::ranges::any_of(fields.features_->data.columns, [](const detail::Column& column) {
        return column.has_words() || (column.is_feature() && !column.joined_by.empty());
      })) {
  if (fields_ > 0) fields.features_->statistics.emplace_back(vars, fields.fields_);
}

// The scales are fixed. Quantiles would blow up the noise by which a common value's rate differs from slice
// to slice, and that noise runs against the row's own label.
Tensor IdStatistics::operator()(const Block& x) const {
  constexpr float kPriorRows = 3;  // of the usual rate, which smooth a value's own
  Tensor result = Tensor::zeros({x.size(), width()});
  if (fields_ == 0) return result;
  const detail::DataSchema& schema = x.data().features->data;
  const bool is_binary = schema.targets.front().task == Task::binary;
  const float scale = schema.columns[schema.find(schema.targets.front().column)].scale;
  const std::vector<int>& slices = x.data().examples.slices;
  const std::vector<detail::Tally> tallies =
      x.data().features->statistics[group_].read(x.data().statistic_keys[group_], slices);
  const Random hiding = x.random().fork("hidden statistics");
  for (Index e = 0; e < x.size(); ++e) {
    if (hides_rows_ && !slices.empty() && hiding.below(3, e) == 0) continue;
    const detail::Tally *row = &tallies[e * (fields_ + 1)], all = row[fields_];
    const float usual =
        is_binary ? (all.labels + 0.5F) / (all.rows + 1) : all.labels / std::max(all.rows, 1e-9F);
    float* out = result.data<float>() + e * width();
    for (Index f = 0; f < fields_; ++f) {
      const float excess = (row[f].labels - row[f].rows * usual) / (row[f].rows + kPriorRows);
      out[f] = is_binary ? detail::plain::log(std::max(1e-3F, 1 + excess / usual) /
                                              std::max(1e-3F, 1 - excess / (1 - usual))) /
                               2
                         : excess * scale;
      out[fields_ + f] = detail::plain::log(1 + row[f].rows) / 4;
    }
  }
  return result;
}

}  // namespace shardgrad::ctr
