#include "shardgrad/core/kernels/rows.h"

#include <algorithm>
#include <cstring>

#include "shardgrad/core/base/prefetch.h"
#include "shardgrad/core/base/scalar_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "shardgrad/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
namespace {

// Calls body(first element, width). Integers are only ever copied, so they travel as floats of their size.
template <class Body>
HWY_INLINE void with_rows(const RowView& table, const Body& body) {
  if (size_of(table.dtype) == 8) return body(table.row_as<double>(0), table.width);
  with_width(table.width, [&](auto width) HWY_ATTR { body(table.row_as<float>(0), width); });
}

template <class T, class Width>
HWY_INLINE void add_row(T* to, const T* from, Width width) {
  for_lanes<T>(width, [&](auto d, Index j)
                          HWY_ATTR { hn::StoreU(hn::LoadU(d, to + j) + hn::LoadU(d, from + j), d, to + j); });
}

}  // namespace

void gather(const RowView& table, RowNumbers rows, std::byte* out) {
  with_rows(table, [&]<class T>(const T* base, auto width) HWY_ATTR {
    const Index stride = table.stride, count = std::ssize(rows);
    const std::uint32_t* numbers = rows.data();
    T* to = reinterpret_cast<T*>(out);
    for (Index i = 0; i < count; ++i, to += width) {
      if (i + kFarAhead < count) {
        const T* ahead = base + numbers[i + kFarAhead] * stride;
        prefetch_far(ahead);
        prefetch_far(ahead + width - 1);
        __builtin_prefetch(to + kFarAhead / 2 * width, 1);
      }
      const T* from = base + numbers[i] * stride;
      for_lanes<T>(width, [&](auto d, Index j) HWY_ATTR { hn::StoreU(hn::LoadU(d, from + j), d, to + j); });
    }
  });
}

void gather_widened(const RowView& table, RowNumbers rows, std::byte* out) {
  with_width(table.width, [&](auto width) HWY_ATTR {
    auto* to = reinterpret_cast<std::uint32_t*>(out);
    const Index count = std::ssize(rows);
    for (Index i = 0; i < count; ++i, to += width) {
      const float* ahead = table.row_as<float>(rows[std::min(i + kFarAhead, count - 1)]);
      prefetch_far(ahead);
      prefetch_far(ahead + (width - 1) / 2);
      const auto* from = reinterpret_cast<const std::uint16_t*>(table.row_as<float>(rows[i]));
      for_lanes<std::uint32_t>(width, [&](auto d, Index j) HWY_ATTR {
        const hn::Rebind<std::uint16_t, decltype(d)> halves;
        hn::StoreU(hn::ShiftLeft<16>(hn::PromoteTo(d, hn::LoadU(halves, from + j))), d, to + j);
      });
    }
  });
}

void store_at_random(const RowView& table, RowNumbers rows, const float* values, const std::uint32_t* noise) {
  with_width(table.width, [&](auto width) HWY_ATTR {
    const auto* from = reinterpret_cast<const std::int32_t*>(values);
    for (const std::uint32_t row : rows) {
      auto* to = reinterpret_cast<std::int16_t*>(table.row_as<float>(row));
      for_lanes<std::int32_t>(width, [&](auto d, Index j) HWY_ATTR {
        const hn::Rebind<std::uint16_t, decltype(d)> draws;
        const hn::Rebind<std::int16_t, decltype(d)> halves;
        const auto raised =
            hn::LoadU(d, from + j) +
            hn::PromoteTo(d, hn::LoadU(draws, reinterpret_cast<const std::uint16_t*>(noise) + j));
        hn::StoreU(hn::DemoteTo(halves, hn::ShiftRight<16>(raised)), halves, to + j);
      });
      from += width;
      noise += (width + 1) / 2;
    }
  });
}

void scatter_add(const RowView& table, RowNumbers rows, Index group, const std::byte* values) {
  with_rows(table, [&]<class T>(T* base, auto width) HWY_ATTR {
    const Index stride = table.stride, members = group;
    const T* from = reinterpret_cast<const T*>(values);
    const std::uint32_t* end = rows.data() + rows.size();
    for (const std::uint32_t* row = rows.data(); row < end; row += members, from += width) {
      for (Index j = 0; j < members; ++j) add_row(base + row[j] * stride, from, width);
    }
  });
}

void reduce(const RowView& table, RowNumbers to, RowNumbers from) {
  with_rows(table, [&]<class T>(T* base, auto width) HWY_ATTR {
    const Index stride = table.stride, count = std::ssize(to);
    for (Index i = 0; i < count; ++i) {
      const Index ahead = std::min(i + kFarAhead / 2, count - 1);
      prefetch_far(base + to[ahead] * stride);
      prefetch_far(base + from[ahead] * stride);
      add_row(base + to[i] * stride, base + from[i] * stride, width);
    }
  });
}

void sum_groups(const RowView& table, RowNumbers rows, Index group, std::byte* out) {
  with_rows(table, [&]<class T>(const T* base, auto width) HWY_ATTR {
    const Index stride = table.stride;
    T* to = reinterpret_cast<T*>(out);
    for (Index first = 0; first < std::ssize(rows); first += group, to += width) {
      for_lanes<T>(width, [&](auto d, Index j) HWY_ATTR {
        auto sum = hn::Zero(d);
        for (Index i = first; i < first + group; ++i) sum = sum + hn::LoadU(d, base + rows[i] * stride + j);
        hn::StoreU(sum, d, to + j);
      });
    }
  });
}

}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {

HWY_EXPORT(gather);
HWY_EXPORT(gather_widened);
HWY_EXPORT(store_at_random);
HWY_EXPORT(scatter_add);
HWY_EXPORT(reduce);
HWY_EXPORT(sum_groups);

void gather_rows(const RowView& table, RowNumbers rows, std::byte* out) {
  (table.is_bf16 ? HWY_DYNAMIC_DISPATCH(gather_widened) : HWY_DYNAMIC_DISPATCH(gather))(table, rows, out);
}
void store_rows(const RowView& table, RowNumbers rows, const std::byte* values) {
  const Index bytes = table.row_bytes();
  for (const std::uint32_t row : rows) {
    const auto* floats = reinterpret_cast<const float*>(values);
    if (table.is_bf16) {
      std::transform(floats, floats + table.width, reinterpret_cast<std::uint16_t*>(table.row(row)), to_bf16);
    } else {
      std::memcpy(table.row(row), values, bytes);
    }
    values += bytes;
  }
}
void store_rows_at_random(const RowView& table, RowNumbers rows, const float* values,
                          const std::uint32_t* noise) {
  HWY_DYNAMIC_DISPATCH(store_at_random)(table, rows, values, noise);
}
void scatter_add_rows(const RowView& table, RowNumbers rows, const std::byte* values) {
  HWY_DYNAMIC_DISPATCH(scatter_add)(table, rows, 1, values);
}
void reduce_rows(const RowView& table, RowNumbers to, RowNumbers from) {
  HWY_DYNAMIC_DISPATCH(reduce)(table, to, from);
}
void gather_sums(const RowView& table, RowNumbers rows, Index group, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(sum_groups)(table, rows, group, out);
}
void scatter_add_sums(const RowView& table, RowNumbers rows, Index group, const std::byte* values) {
  HWY_DYNAMIC_DISPATCH(scatter_add)(table, rows, group, values);
}

}  // namespace shardgrad::detail
#endif
