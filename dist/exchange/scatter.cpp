#include "shardgrad/dist/exchange/scatter.h"

#include "shardgrad/autograd/ops/operands.h"
#include "shardgrad/core/base/scalar_math.h"
#include "shardgrad/core/kernels/rows.h"
#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/dist/comm/wire.h"
#include "shardgrad/dist/table/table.h"

namespace shardgrad::detail {
namespace {

constexpr std::array kScatterNames = {"scatter_update", "scatter_add", "scatter_sub", "scatter_mul",
                                      "scatter_div",    "scatter_min", "scatter_max"};

template <class T>
T combined(ScatterOp op, T old, T given) {
  switch (op) {
    case ScatterOp::add:
      return old + given;
    case ScatterOp::sub:
      return old - given;
    case ScatterOp::mul:
      return old * given;
    case ScatterOp::div:
      return divide(old, given);
    case ScatterOp::min:
      return std::min(old, given);
    case ScatterOp::max:
      return std::max(old, given);
    case ScatterOp::update:
      break;
  }
  return given;
}

std::vector<std::uint32_t> destinations_of(const Table& table, const Tensor& ids) {
  std::vector<std::uint32_t> destinations(ids.size());
  table.route(ids.span<Index>(), destinations.data());
  return destinations;
}

void append_entries(Bytes& message, const Entries& entries, RowNumbers chosen) {
  for (const Tensor& part : {entries.ids, entries.offsets, entries.values}) {
    Tensor rows = Tensor::empty(part.shape().with(0, std::ssize(chosen)), part.dtype());
    gather_rows(rows_of(part), chosen, rows.bytes());
    append_tensor(message, rows);
  }
}

// The entries that fall to one stripe.
struct StripeWork {
  struct Item {
    const Entries* entries;
    Index number;
  };
  std::vector<Item> items;
  Deduplicator distinct;
};

}  // namespace

void combine_values(ScatterOp op, DType dtype, std::byte* to, const std::byte* from, Index count,
                    Index step) {
  with_type(dtype, [&]<class T>() {
    T* target = reinterpret_cast<T*>(to);
    const T* source = reinterpret_cast<const T*>(from);
    for (Index i = 0; i < count; ++i) target[i] = combined(op, target[i], source[i * step]);
  });
}

Entries entries_of(const Table& table, const IndexedSlices& slices) {
  const Tensor ids = table.storage_ids(slices.indices);
  const Index count = ids.size();
  Entries entries{ids.reshaped({count}), Tensor::zeros({count}, DType::int64),
                  Tensor::empty({0, table.width()}, table.about.dtype)};
  if (count == 0 && slices.values.size() == 0) return entries;
  const Shape expected = ids.shape() + table.row_shape();
  if (!slices.values.defined() || slices.values.shape() != expected ||
      slices.values.dtype() != table.about.dtype) {
    fail("variable '{}': ids of shape {} need values of {} {}, not {} {}", table.about.name,
         to_string(ids.shape()), to_string(table.about.dtype), to_string(expected),
         to_string(slices.values.dtype()), to_string(slices.values.shape()));
  }
  entries.values = slices.values.reshaped({count, table.width()});
  return entries;
}

std::vector<Entries> deliver(const Table& table, const Entries& entries) {
  const Communicator& communicator = table.communicator();
  std::vector<std::vector<std::uint32_t>> by_owner(communicator.size());
  std::uint32_t number = 0;
  for (const std::uint32_t destination : destinations_of(table, entries.ids))
    by_owner[destination / table.about.context->stripes].push_back(number++);
  std::vector<Bytes> outgoing(communicator.size()), incoming;
  for (int owner = 0; owner < communicator.size(); ++owner) {
    append_entries(outgoing[owner], entries, by_owner[table.is_replicated() ? communicator.rank() : owner]);
  }
  communicator.all_to_all(outgoing, incoming);
  const std::vector<Tensor> tensors = read_tensors(incoming);
  std::vector<Entries> delivered;
  for (std::size_t i = 0; i < tensors.size(); i += 3)
    delivered.push_back({tensors[i], tensors[i + 1], tensors[i + 2]});
  return delivered;
}

void scatter(Table& variable, ScatterOp op, const std::function<Entries()>& make_entries) {
  const auto call = variable.call(kScatterNames.at(static_cast<std::size_t>(op)));
  Entries mine;
  variable.communicator().together([&] {
    mine = make_entries();
    if (op == ScatterOp::div && !is_floating(variable.about.dtype)) {
      const Tensor divisors = mine.values.cast(DType::int64);
      if (std::ranges::count(divisors.span<Index>(), 0) > 0)
        fail("variable '{}': scatter_div by zero", variable.about.name);
    }
  });
  Table* table = variable.storage().table;
  const std::vector<Entries> delivered = deliver(*table, mine);

  const int stripes = table->about.context->stripes;
  std::vector<StripeWork> work(stripes);
  for (const Entries& entries : delivered) {
    Index number = 0;
    for (const std::uint32_t destination : destinations_of(*table, entries.ids))
      work[destination % stripes].items.push_back({&entries, number++});
  }
  const auto id_of = [](const StripeWork::Item& item) {
    return item.entries->ids.data<Index>()[item.number];
  };
  std::vector<Request> requests(stripes);
  const auto ask = [&](Index stripe) {
    work[stripe].distinct.reset(std::ssize(work[stripe].items));
    for (const StripeWork::Item& item : work[stripe].items) work[stripe].distinct.add(id_of(item));
    requests[stripe].ids = work[stripe].distinct.keys();
  };
  const auto apply = [&](Index stripe) {
    const RowView weights = table->column(static_cast<int>(stripe), 0);
    Tensor wide = Tensor::empty({weights.width}, weights.dtype);
    for (const StripeWork::Item& item : work[stripe].items) {
      const RowView given = rows_of(item.entries->values);
      const RowNumbers number(&requests[stripe].rows[work[stripe].distinct.find(id_of(item))], 1);
      if (weights.is_bf16) gather_rows(weights, number, wide.bytes());
      std::byte* row = weights.is_bf16 ? wide.bytes() : weights.row(number[0]);
      combine_values(op, given.dtype,
                     row + item.entries->offsets.data<Index>()[item.number] * size_of(given.dtype),
                     given.row(item.number), given.width);
      if (weights.is_bf16) store_rows(weights, number, row);
    }
  };
  agree_on(table->communicator(), locate_rows({&table, 1}, requests, Access::write, ask, apply));
}

}  // namespace shardgrad::detail
