#include "shardgrad/optim/rules.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "shardgrad/core/base/prefetch.h"
#include "shardgrad/optim/step/updater.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/optim/rules.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// Calls body(columns, gradient, width) for each row, where columns[0] points at its weights.
template <std::size_t kColumns, class Body>
HWY_INLINE void for_rows(const RowBatch& batch, const Body& body) {
  const auto loop = [&]<class T>(T /*type*/, auto width) HWY_ATTR {
    std::array<RowView, kColumns> views{};
    std::copy_n(batch.columns.begin(), kColumns, views.begin());
    const RowView gradients = batch.gradients;
    const std::uint32_t *rows = batch.rows.data(), *gradient_rows = batch.gradient_rows.data();
    const Index count = std::ssize(batch.rows);
    for (Index i = 0; i < count; ++i) {
      const Index ahead = rows[std::min(i + kFarAhead / 2, count - 1)];
      std::array<T*, kColumns> columns{};
      for (std::size_t c = 0; c < kColumns; ++c) {
        prefetch_far(views[c].template row_as<T>(ahead));
        prefetch_far(views[c].template row_as<T>(ahead) + views[c].width - 1);
        columns[c] = views[c].template row_as<T>(rows[i]);
      }
      body(columns, gradients.row_as<T>(gradient_rows[i]), width);
    }
  };
  if (batch.gradients.dtype == DType::float64) return loop(0.0, batch.gradients.width);
  with_width(batch.gradients.width, [&](auto width) HWY_ATTR { loop(0.0F, width); });
}

// For rules that treat each weight alone: rule(splat, gradient, weights, slots...) changes vectors in place.
template <std::size_t kSlots, class Formula>
HWY_INLINE void for_values(const RowBatch& batch, const Formula formula) {
  for_rows<kSlots + 1>(batch, [=]<class T>(auto columns, const T* gradient, auto width) HWY_ATTR {
    for_lanes<T>(width, [&](auto d, Index j) HWY_ATTR {
      const auto splat = [d](double value) HWY_ATTR { return hn::Set(d, static_cast<T>(value)); };
      auto w = hn::LoadU(d, columns[0] + j), first = w, second = w;
      if constexpr (kSlots > 0) first = hn::LoadU(d, columns[1] + j);
      if constexpr (kSlots > 1) second = hn::LoadU(d, columns[2] + j);
      formula(splat, hn::LoadU(d, gradient + j), w, first, second);
      hn::StoreU(w, d, columns[0] + j);
      if constexpr (kSlots > 0) hn::StoreU(first, d, columns[1] + j);
      if constexpr (kSlots > 1) hn::StoreU(second, d, columns[2] + j);
    });
  });
}

}  // namespace

void adjust(const RowBatch& batch, double scale, double l2) {
  for_rows<1>(batch, [=]<class T>(auto columns, T* gradient, auto width) HWY_ATTR {
    for_lanes<T>(width, [&](auto d, Index j) HWY_ATTR {
      const auto scaled = hn::Set(d, static_cast<T>(scale)) * hn::LoadU(d, gradient + j);
      hn::StoreU(hn::MulAdd(hn::Set(d, static_cast<T>(l2)), hn::LoadU(d, columns[0] + j), scaled), d,
                 gradient + j);
    });
  });
}

void sgd(const RowBatch& batch, double rate) {
  for_values<0>(batch, [=](auto splat, auto g, auto& w, auto&, auto&) HWY_ATTR { w = w - splat(rate) * g; });
}

void with_momentum(const RowBatch& batch, double rate, Momentum rule) {
  for_values<1>(batch, [=](auto splat, auto g, auto& w, auto& m, auto&) HWY_ATTR {
    m = splat(rule.momentum) * m + g;
    w = w - splat(rate) * (rule.nesterov ? g + splat(rule.momentum) * m : m);
  });
}

void adagrad(const RowBatch& batch, double rate, double epsilon) {
  for_values<1>(batch, [=](auto splat, auto g, auto& w, auto& squares, auto&) HWY_ATTR {
    squares = squares + g * g;
    w = w - splat(rate) * g / (hn::Sqrt(squares) + splat(epsilon));
  });
}

void rowwise_adagrad(const RowBatch& batch, double rate, double epsilon) {
  for_rows<2>(batch, [=]<class T>(auto columns, const T* gradient, auto width) HWY_ATTR {
    T squares = 0;
    for (Index j = 0; j < width; ++j) squares += gradient[j] * gradient[j];
    *columns[1] += squares / static_cast<T>(Index{width});
    const T step = static_cast<T>(rate) / (std::sqrt(*columns[1]) + static_cast<T>(epsilon));
    for_lanes<T>(width, [&](auto d, Index j) HWY_ATTR {
      hn::StoreU(hn::LoadU(d, columns[0] + j) - hn::Set(d, step) * hn::LoadU(d, gradient + j), d,
                 columns[0] + j);
    });
  });
}

void adam(const RowBatch& batch, const UpdateStep& step, AdamW rule) {
  const auto t = static_cast<double>(step.step);
  const double rate = step.rate * std::sqrt(1 - std::pow(rule.beta2, t)) / (1 - std::pow(rule.beta1, t));
  const double kept = 1 - step.rate * rule.weight_decay;
  for_values<2>(batch, [=](auto splat, auto g, auto& w, auto& m, auto& v) HWY_ATTR {
    m = m + splat(1 - rule.beta1) * (g - m);
    v = v + splat(1 - rule.beta2) * (g * g - v);
    w = splat(kept) * w - splat(rate) * m / (hn::Sqrt(v) + splat(rule.epsilon));
  });
}

void ftrl(const RowBatch& batch, double rate, Ftrl rule) {
  const double inverse = 1 / rate, ridge = 2 * rule.l2 + rule.beta / rate;
  for_values<2>(batch, [=](auto splat, auto g, auto& w, auto& squares, auto& linear) HWY_ATTR {
    const auto old_root = hn::Sqrt(squares);
    if (rule.keeps_initial_values) {
      const auto is_new = hn::And(linear == splat(0), squares == splat(rule.initial_accumulator));
      linear = hn::IfThenElse(is_new, hn::Neg(w) * (old_root * splat(inverse) + splat(ridge)), linear);
    }
    squares = squares + g * g;
    const auto root = hn::Sqrt(squares);
    linear = linear + g - (root - old_root) * splat(inverse) * w;
    const auto curvature = root * splat(inverse) + splat(ridge);
    const auto pull = hn::Min(hn::Max(linear, splat(-rule.l1)), splat(rule.l1)) - linear;
    w = hn::IfThenElse(curvature > splat(0), pull / curvature, w);
  });
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad {
namespace detail {

HWY_EXPORT(adjust);
HWY_EXPORT(sgd);
HWY_EXPORT(with_momentum);
HWY_EXPORT(adagrad);
HWY_EXPORT(rowwise_adagrad);
HWY_EXPORT(adam);
HWY_EXPORT(ftrl);

void adjust_gradients(const RowBatch& batch, double scale, double l2) {
  HWY_DYNAMIC_DISPATCH(adjust)(batch, scale, l2);
}

}  // namespace detail

using namespace detail;

void Sgd::update_batch(const UpdateStep& step, const RowBatch& batch) {
  HWY_DYNAMIC_DISPATCH(sgd)(batch, step.rate);
}

void Momentum::update_batch(const UpdateStep& step, const RowBatch& batch) const {
  HWY_DYNAMIC_DISPATCH(with_momentum)(batch, step.rate, *this);
}

void Adagrad::update_batch(const UpdateStep& step, const RowBatch& batch) const {
  HWY_DYNAMIC_DISPATCH(adagrad)(batch, step.rate, epsilon);
}

void RowwiseAdagrad::update_batch(const UpdateStep& step, const RowBatch& batch) const {
  HWY_DYNAMIC_DISPATCH(rowwise_adagrad)(batch, step.rate, epsilon);
}

void Adam::update_batch(const UpdateStep& step, const RowBatch& batch) const {
  AdamW{rate, 0, beta1, beta2, epsilon}.update_batch(step, batch);
}

void AdamW::update_batch(const UpdateStep& step, const RowBatch& batch) const {
  HWY_DYNAMIC_DISPATCH(adam)(batch, step, *this);
}

void Ftrl::update_batch(const UpdateStep& step, const RowBatch& batch) const {
  if (step.rate > 0) HWY_DYNAMIC_DISPATCH(ftrl)(batch, step.rate, *this);
}

}  // namespace shardgrad
#endif
