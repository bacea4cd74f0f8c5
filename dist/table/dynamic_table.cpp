#include "shardgrad/dist/table/dynamic_table.h"

#include <cstring>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/kernels/rows.h"

namespace shardgrad::detail {
namespace {

void check(const Table& table, const DynamicOptions& options) {
  if (!is_floating(options.dtype))
    fail("values must be float32 or float64, not {}", to_string(options.dtype));
  if (is_floating(options.key_type)) fail("keys must be int32 or int64, not {}", to_string(options.key_type));
  if (options.owner && (*options.owner < 0 || *options.owner >= table.communicator().size())) {
    fail("owner {} is not one of the {} ranks", *options.owner, table.communicator().size());
  }
  if (options.default_row.defined() && options.default_row.shape() != table.row_shape()) {
    fail("the default row has shape {}, not [{}]", to_string(options.default_row.shape()), table.width());
  }
  if (options.precision == Precision::bf16 && options.dtype != DType::float32)
    fail("only float32 rows can be held as bfloat16, not {}", to_string(options.dtype));
  const GrowthLimits& limits = options.limits;
  if (limits.min_count < 0 || limits.min_count > 255)
    fail("min_count must be from 0 to 255, not {}", limits.min_count);
  if (limits.ttl_steps < 0 || limits.max_keys < 0)
    fail("ttl_steps {} and max_keys {} must not be negative", limits.ttl_steps, limits.max_keys);
  if (limits.ttl_steps > 0 && limits.eviction == Eviction::least_frequent) {
    fail("ttl_steps cannot be combined with least_frequent eviction, since a row keeps an age or a count");
  }
  const StorageOptions& storage = options.storage;
  if (storage.kind != "memory" && storage.kind != "hybrid")
    fail("unknown storage '{}'; the kinds are memory and hybrid", storage.kind);
  if (storage.kind == "hybrid" && storage.memory_bytes < 1) fail("hybrid storage needs memory_bytes");
}

}  // namespace

DynamicTable::DynamicTable(Description description, DynamicOptions options)
    : Table(std::move(description)),
      options_(std::move(options)),
      random_(about.context->random.fork(about.name)),
      first_destination_(Index{options_.owner.value_or(0)} * about.context->stripes),
      destinations_(Index{options_.owner ? 1 : communicator().size()} * about.context->stripes) {
  check(*this, options_);
  clear();
  for (const Range& sector : local_ranges()) reserve({sector.first, options_.initial_capacity / kSectors});
}

void DynamicTable::clear() {
  const int stripes = about.context->stripes;
  const auto first_sector = [&](Index stripe) {
    const Index among_owners = std::clamp<Index>(
        Index{communicator().rank()} * stripes + stripe - first_destination_, 0, destinations_);
    return (among_owners * kSectors + destinations_ - 1) / destinations_;
  };
  std::optional<RowStore::DiskTier> tier;
  if (const StorageOptions& storage = options_.storage; storage.kind == "hybrid") {
    tier = {storage.memory_bytes / stripes,
            storage.folder.empty() ? scratch_folder().string() : storage.folder};
  }
  mapped = nullptr;
  stripes_.clear();
  rebuilt_in_ = about.context->revision;
  for (int i = 0; i < stripes; ++i) {
    Stripe& stripe = stripes_.emplace_back(
        Stripe{.rows = RowStore(first_sector(i), first_sector(i + 1), row_bytes(), tier)});
    if (has_admission()) stripe.sketch.emplace(first_sector(i), first_sector(i + 1));
    write_default_row(i);
  }
}

void DynamicTable::reset() {
  slots_.clear();
  clear();
}

// The default weights, followed by each slot's initial values.
void DynamicTable::write_default_row(int stripe) const {
  constexpr std::uint32_t kDefaultRow = 0;
  const Tensor weights = options_.default_row.defined() ? options_.default_row.cast(about.dtype)
                                                        : Tensor::zeros({width()}, about.dtype);
  store_rows(column(stripe, 0), {&kDefaultRow, 1}, weights.bytes());
  for (std::size_t i = 0; i < slots_.size(); ++i)
    store_rows(column(stripe, i + 1), {&kDefaultRow, 1},
               Tensor::full({slots_[i].width}, slots_[i].initial, about.dtype).bytes());
}

Index DynamicTable::column_offset(std::size_t column) const {
  if (column == 0) return 0;
  Index offset = has_bf16_rows() ? (width() + 1) / 2 : width();
  for (std::size_t before = 1; before < column; ++before) offset += column_width(before);
  return offset;
}

RowView DynamicTable::column(int stripe, std::size_t column) const {
  return {stripes_[stripe].rows.row(0) + column_offset(column) * size_of(about.dtype),
          column_offset(slots_.size() + 1), column_width(column), about.dtype,
          column == 0 && has_bf16_rows()};
}

void DynamicTable::add_column() {
  const Tensor tail = Tensor::full({slots_.back().width}, slots_.back().initial, about.dtype);
  const std::span<const std::byte> bytes(tail.bytes(), tail.byte_size());
  rebuilt_in_ = about.context->revision;
  std::vector<RowStore::NewLog> logs;
  as_growth([&] {
    for (Stripe& stripe : stripes_) logs.push_back(stripe.rows.prepare_to_widen(bytes));
  });
  for (std::size_t i = 0; i < stripes_.size(); ++i) stripes_[i].rows.widen(bytes, std::move(logs[i]));
}

Tensor DynamicTable::checked_ids(const Tensor& ids) const {
  if (!ids.defined()) return Tensor::empty({0}, DType::int64);
  if (ids.dtype() != options_.key_type) {
    fail("variable '{}': its keys are {}, not {}", about.name, to_string(options_.key_type),
         to_string(ids.dtype()));
  }
  return ids.cast(DType::int64);
}

void DynamicTable::route(std::span<const Index> ids, std::uint32_t* destinations) const {
  if (destinations_ == 1) {
    std::fill_n(destinations, ids.size(), first_destination_);
    return;
  }
  for (const Index key : ids)
    *destinations++ = static_cast<std::uint32_t>(destination_of(sector_of(scramble(key))));
}

void DynamicTable::find(int stripe_number, Request& request, Access access) {
  Stripe& stripe = stripes_[stripe_number];
  const std::uint32_t revision = access == Access::read || evicts() ? 0 : about.context->revision;
  if (!options_.grows && access != Access::write) access = Access::read;
  if (access != Access::read) start_step(stripe);
  stripe.counts_as_use = evicts() && (access == Access::train || access == Access::write);

  const std::size_t count = request.ids.size();
  const KeyIndex& index = stripe.rows.index();
  const bool tiered = stripe.rows.has_disk_tier();
  stripe.hashes.resize(count);
  std::ranges::transform(request.ids, stripe.hashes.begin(), scramble);
  request.rows.resize(count);
  stripe.entries.resize(count);
  index.find_all(stripe.hashes, request.rows.data(), stripe.entries.data());
  request.to_create.resize(count);
  std::size_t missing = 0;
  for (std::uint32_t i = 0; i < count; ++i) {
    request.to_create[missing] = i;
    missing += request.rows[i] == 0 ? 1 : 0;
  }
  request.to_create.resize(missing);
  for (std::size_t i = 0; stripe.counts_as_use && i < count; ++i) {
    if (request.rows[i] != 0) note_use(stripe, request, i, stripe.entries[i]->usage);
  }
  for (std::size_t i = 0; revision > 0 && i < count; ++i) {
    if (request.rows[i] != 0) stripe.entries[i]->usage = revision;
  }
  stripe.on_disk.clear();
  if (tiered) {
    stripe.rows.start_round();
    for (std::size_t i = 0; i < count; ++i) {
      if ((request.rows[i] & RowStore::kOnDisk) != 0) {
        stripe.on_disk.push_back(i);
      } else if (request.rows[i] != 0) {
        stripe.rows.pin(request.rows[i]);
        ++stripe.counts.memory_hits;
      }
    }
  }
  const bool limited = has_admission() || evicts();
  if (access == Access::read || (access == Access::gradient && limited)) request.to_create.clear();
  if (access == Access::train && has_admission()) admit(stripe, request);
}

void DynamicTable::create(int stripe_number, Request& request) {
  Stripe& stripe = stripes_[stripe_number];
  as_growth([&] {
    stripe.rows.make_space(std::ssize(stripe.on_disk) + std::ssize(request.to_create));
    for (const std::uint32_t i : stripe.on_disk) request.rows[i] = stripe.rows.fetch(stripe.hashes[i]);
  });
  stripe.counts.disk_reads += std::ssize(stripe.on_disk);
  if (!request.to_create.empty()) fill_new_rows(stripe, request);
}

void DynamicTable::fill_new_rows(Stripe& stripe, Request& request) const {
  const std::size_t count = request.to_create.size();
  std::vector<Index> keys(count);
  std::ranges::transform(request.to_create, keys.begin(), [&](std::uint32_t i) { return request.ids[i]; });
  Tensor values = Tensor::empty({std::ssize(keys), width()}, about.dtype);
  options_.initializer({about.shape, keys, random_}, values);
  if (values.dtype() != about.dtype || values.size() != std::ssize(keys) * width()) {
    fail("variable '{}': its initializer changed the shape or type of the rows", about.name);
  }

  std::vector<std::uint32_t> rows(count);
  const auto write_rows = [&] {
    const RowView weights = column(static_cast<int>(&stripe - stripes_.data()), 0);
    store_rows(weights, rows, values.bytes());
    const Index start = column_offset(1) * size_of(about.dtype), slot_bytes = row_bytes() - start;
    for (const std::uint32_t row : rows)
      std::memcpy(stripe.rows.row(row) + start, stripe.rows.row(0) + start, slot_bytes);
  };
  std::size_t made = 0;
  try {
    as_growth([&] {
      for (; made < count; ++made) {
        if (made + kPrefetchAhead < count)
          stripe.rows.index().prefetch(stripe.hashes[request.to_create[made + kPrefetchAhead]]);
        const std::uint32_t i = request.to_create[made];
        std::uint32_t usage = evicts() ? 0 : about.context->revision;
        if (evicts()) note_use(stripe, request, i, usage);
        rows[made] = stripe.rows.insert(stripe.hashes[i], usage);
        request.rows[i] = rows[made];
      }
    });
  } catch (const Error&) {
    // The table may still be saved.
    rows.resize(made);
    write_rows();
    throw;
  }
  write_rows();
  stripe.counts.admitted += std::ssize(keys);
}

void DynamicTable::as_growth(const std::function<void()>& work) const {
  try {
    work();
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(cannot_grow("out of memory"));
  } catch (const Error& error) {
    throw Error(cannot_grow(error.what()));
  }
}

std::string DynamicTable::cannot_grow(std::string_view cause) const {
  return advice(
      "variable '{}' cannot grow: {}; bound it with `min_count`, `ttl_steps` or `max_keys`; or keep cold "
      "rows on a disk with room through `table_memory` (in C++: DynamicOptions::limits and ::storage)",
      about.name, cause);
}

std::vector<std::uint32_t> DynamicTable::present(std::span<const Index> keys) const {
  std::vector<std::uint32_t> found(keys.size());
  if (mapped) {
    mapped->read(keys, Tensor::empty({std::ssize(keys), width()}, about.dtype).bytes(), found.data());
    return found;
  }
  std::ranges::transform(keys, found.begin(), [&](Index key) {
    const std::uint64_t hash = scramble(key);
    return stripes_[local_stripe(sector_of(hash))].rows.index().find(hash) != nullptr ? 1 : 0;
  });
  return found;
}

void DynamicTable::erase(std::span<const Index> keys) {
  require_in_memory();
  for (const Index key : keys) {
    const std::uint64_t hash = scramble(key);
    RowStore& rows = stripes_[local_stripe(sector_of(hash))].rows;
    if (const KeyIndex::Entry* entry = rows.index().find(hash)) {
      rebuilt_in_ = about.context->revision;
      rows.release(*entry);
      rows.index().erase(hash);
    }
  }
}

void DynamicTable::reserve(const Range& sector) {
  stripes_[local_stripe(sector.first)].rows.index().reserve(sector.first, sector.count);
}

Usage DynamicTable::usage() const {
  if (!evicts()) return Usage::none;
  return ranks_by_frequency() ? Usage::count : Usage::last_step;
}

std::span<std::byte> DynamicTable::sketch_of(const Range& sector) const {
  return stripes_[local_stripe(sector.first)].sketch->bytes(sector.first);
}

Index DynamicTable::local_size() const {
  Index size = 0;
  for (const Stripe& stripe : stripes_) size += stripe.rows.index().size();
  for (const Range& sector : mapped ? local_ranges() : std::vector<Range>()) size += sector.count;
  return size;
}

TableCounts DynamicTable::local_counts() const {
  TableCounts total;
  for (const Stripe& stripe : stripes_) total += stripe.counts;
  return total;
}

}  // namespace shardgrad::detail
