#pragma once

#include <array>

#include "shardgrad/core/base/exact_sum.h"
#include "shardgrad/dist/communicator.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::detail {

/// A figure of some rows, as an estimate of that figure for all rows like them.
struct Estimate {
  double value = 0;
  double standard_error = 0;

  // The 95% confidence interval.
  double low() const { return value - kErrorsIn95 * standard_error; }
  double high() const { return value + kErrorsIn95 * standard_error; }

  static constexpr double kErrorsIn95 = 1.96;
};

Json json_of(const Estimate& estimate);
std::string text_of(const Estimate& estimate);

/// The weighted mean of one value for each row, the same however the rows are spread over ranks.
class RowMean {
 public:
  void add(double value, double weight);
  /// A collective, to be called once.
  void merge(const Communicator& world);

  Index rows() const { return rows_; }
  /// The error is infinite for fewer than two rows.
  Estimate estimate() const;

 private:
  Index rows_ = 0;
  // Of w, wx, w², w²x and w²x².
  std::array<ExactSum, 5> sums_;
};

}  // namespace shardgrad::detail
