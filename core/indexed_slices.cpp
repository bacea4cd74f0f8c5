#include "shardgrad/core/indexed_slices.h"

#include "shardgrad/core/error.h"
#include "shardgrad/core/rows/deduplicator.h"

namespace shardgrad {
namespace {

template <class RowOf>
void add_rows(const IndexedSlices& slices, Tensor& target, RowOf row_of) {
  if (slices.size() == 0) return;
  const Shape expected = target.shape().with(0, slices.size());
  if (slices.values.shape() != expected || is_floating(slices.indices.dtype())) {
    fail("IndexedSlices: needs integer indices and values of shape {}, not {} indices and values of shape {}",
         to_string(expected), to_string(slices.indices.dtype()), to_string(slices.values.shape()));
  }
  const Index width = expected.from(1).size();
  const Tensor indices = slices.indices.cast(DType::int64);
  with_type(target.dtype(), [&]<class T>() {
    const T* from = slices.values.data<T>();
    for (const Index index : indices.span<Index>()) {
      T* row = target.data<T>() + row_of(index) * width;
      for (Index column = 0; column < width; ++column) row[column] += *from++;
    }
  });
}

}  // namespace

IndexedSlices sum_duplicates(std::span<const IndexedSlices> parts) {
  const IndexedSlices* sample = nullptr;
  Index total = 0;
  for (const IndexedSlices& part : parts) {
    total += part.size();
    if (part.values.defined()) sample = &part;
  }
  if (sample == nullptr) return {};

  detail::Deduplicator distinct;
  distinct.reset(total);
  for (const IndexedSlices& part : parts) {
    if (part.size() == 0) continue;
    const Tensor indices = part.indices.cast(DType::int64);
    for (const Index index : indices.span<Index>()) distinct.add(index);
  }
  IndexedSlices sum{Tensor::empty({distinct.size()}, DType::int64),
                    Tensor::zeros(sample->values.shape().with(0, distinct.size()), sample->values.dtype())};
  std::copy_n(distinct.keys().begin(), distinct.size(), sum.indices.data<Index>());
  for (const IndexedSlices& part : parts) {
    add_rows(part, sum.values, [&](Index index) { return Index{distinct.find(index)}; });
  }
  return sum;
}

Tensor to_dense(const IndexedSlices& slices, Index rows) {
  Tensor dense = Tensor::zeros(slices.values.shape().with(0, rows), slices.values.dtype());
  add_rows(slices, dense, [&](Index index) {
    if (index < 0 || index >= rows) fail("to_dense: index {} is outside {} rows", index, rows);
    return index;
  });
  return dense;
}

}  // namespace shardgrad
