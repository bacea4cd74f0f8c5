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
  Tensor result = Tensor::empty({x.size(), width()});
  if (fields_ == 0) return result;
  const detail::DataSchema& schema = x.data().features->data;
  const bool is_binary = schema.targets.front().task == Task::binary;
  const float scale = schema.columns[schema.find(schema.targets.front().column)].scale;
  const std::vector<int>& slices = x.data().examples.slices;
  const std::vector<detail::Tally> tallies =
      x.data().features->statistics[group_].read(x.data().statistic_keys[group_], slices);
  const Random hiding = x.random().fork("hidden statistics");
  const auto piece = [](float value, float from, float to) {
    return std::clamp((value - from) / (to - from), 0.0F, 1.0F) - 0.5F;
  };
  float* out = result.data<float>();
  for (Index e = 0; e < x.size(); ++e) {
    const bool is_hidden = hides_rows_ && !slices.empty() && hiding.below(3, e) == 0;
    const detail::Tally *row = &tallies[e * (fields_ + 1)], all = row[fields_];
    const float usual =
        is_binary ? (all.labels + 0.5F) / (all.rows + 1) : all.labels / std::max(all.rows, 1e-9F);
    for (Index f = 0; f < fields_; ++f) {
      const auto [rows, labels] = is_hidden ? detail::Tally() : row[f];
      const float excess = (labels - rows * usual) / (rows + kPriorRows);
      const float rate = is_binary ? detail::plain::log(std::max(1e-3F, 1 + excess / usual) /
                                                        std::max(1e-3F, 1 - excess / (1 - usual))) /
                                         2
                                   : excess * scale;
      const std::array<float, kInputs> inputs{rate,
                                              detail::plain::log(1 + rows) / 4,
                                              piece(rate, -0.5, -0.125),
                                              piece(rate, -0.125, 0.125),
                                              piece(rate, 0.125, 0.5),
                                              piece(rows, 0, 2),
                                              piece(rows, 2, 8),
                                              piece(rows, 8, 32),
                                              is_binary ? piece(labels, 0, 1) : 0,
                                              is_binary ? piece(rows - labels, 0, 1) : 0};
      out = std::ranges::copy(inputs, out).out;
    }
  }
  return result;
}

}  // namespace shardgrad::ctr
