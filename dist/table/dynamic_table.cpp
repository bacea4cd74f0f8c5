#include "shardgrad/dist/table/dynamic_table.h"

#include <cstring>

#include "shardgrad/core/error.h"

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
      first_lane_(Index{options_.owner.value_or(0)} * about.context->lanes),
      lane_count_(Index{options_.owner ? 1 : communicator().size()} * about.context->lanes) {
  check(*this, options_);
  clear();
  for (const Range& bucket : local_ranges()) reserve(bucket.first, options_.initial_capacity / kBuckets);
}

void DynamicTable::clear() {
  const int lanes = about.context->lanes;
  const auto first_bucket = [&](Index lane) {
    const Index among_owners =
        std::clamp<Index>(Index{communicator().rank()} * lanes + lane - first_lane_, 0, lane_count_);
    return (among_owners * kBuckets + lane_count_ - 1) / lane_count_;
  };
  std::optional<RowStore::DiskTier> tier;
  if (const StorageOptions& storage = options_.storage; storage.kind == "hybrid") {
    tier = {storage.memory_bytes / lanes,
            storage.folder.empty() ? scratch_folder().string() : storage.folder};
  }
  lanes_.clear();
  for (int i = 0; i < lanes; ++i) {
    Lane& lane =
        lanes_.emplace_back(Lane{.rows = RowStore(first_bucket(i), first_bucket(i + 1), row_bytes(), tier)});
    if (has_admission()) lane.sketch.emplace(first_bucket(i), first_bucket(i + 1));
    std::memcpy(lane.rows.row(0), fresh_row().bytes(), row_bytes());
  }
}

void DynamicTable::set_growth(const GrowthLimits& limits, const StorageOptions& storage) {
  options_.limits = limits;
  options_.storage = storage;
  check(*this, options_);
  clear();
}

void DynamicTable::reset() {
  slots_.clear();
  clear();
}

// The default weights, followed by each slot's initial values.
Tensor DynamicTable::fresh_row() const {
  Tensor row = Tensor::zeros({column_offset(slots_.size() + 1)}, DType::float64);
  auto* values = row.data<double>();
  if (options_.default_row.defined())
    std::ranges::copy(options_.default_row.cast(DType::float64).span<double>(), values);
  for (std::size_t i = 0; i < slots_.size(); ++i)
    std::fill_n(values + column_offset(i + 1), slots_[i].width, slots_[i].initial);
  return row.cast(about.dtype);
}

Index DynamicTable::column_offset(std::size_t column) const {
  Index offset = 0;
  for (std::size_t before = 0; before < column; ++before) offset += column_width(before);
  return offset;
}

RowView DynamicTable::column(int lane, std::size_t column) const {
  return {lanes_[lane].rows.row(0) + column_offset(column) * size_of(about.dtype),
          column_offset(slots_.size() + 1), column_width(column), about.dtype};
}

void DynamicTable::add_column() {
  const Tensor tail = Tensor::full({slots_.back().width}, slots_.back().initial, about.dtype);
  const std::span<const std::byte> bytes(tail.bytes(), tail.byte_size());
  std::vector<RowStore::NewLog> logs;
  as_growth([&] {
    for (Lane& lane : lanes_) logs.push_back(lane.rows.prepare_to_widen(bytes));
  });
  for (std::size_t i = 0; i < lanes_.size(); ++i) lanes_[i].rows.widen(bytes, std::move(logs[i]));
}

Tensor DynamicTable::checked_ids(const Tensor& ids) const {
  if (!ids.defined()) return Tensor::empty({0}, DType::int64);
  if (ids.dtype() != options_.key_type) {
    fail("variable '{}': its keys are {}, not {}", about.name, to_string(options_.key_type),
         to_string(ids.dtype()));
  }
  return ids.cast(DType::int64);
}

void DynamicTable::route(std::span<const Index> ids, std::uint32_t* lanes) const {
  for (const Index key : ids)
    *lanes++ = static_cast<std::uint32_t>(lane_over_ranks(bucket_of(scramble(key))));
}

void DynamicTable::find(int lane_number, Request& request, Access access) {
  Lane& lane = lanes_[lane_number];
  if (!options_.grows && access != Access::write) access = Access::read;
  if (access != Access::read) start_step(lane);
  lane.counts_as_use = evicts() && (access == Access::train || access == Access::write);

  const std::size_t count = request.ids.size();
  const KeyIndex& index = lane.rows.index();
  const bool tiered = lane.rows.has_disk_tier();
  lane.hashes.resize(count);
  std::ranges::transform(request.ids, lane.hashes.begin(), scramble);
  request.rows.resize(count);
  lane.entries.resize(count);
  index.find_all(lane.hashes, request.rows.data(), lane.entries.data());
  request.to_create.resize(count);
  std::size_t missing = 0;
  for (std::uint32_t i = 0; i < count; ++i) {
    request.to_create[missing] = i;
    missing += request.rows[i] == 0 ? 1 : 0;
  }
  request.to_create.resize(missing);
  for (std::size_t i = 0; lane.counts_as_use && i < count; ++i) {
    if (request.rows[i] != 0) note_use(lane, request, i, lane.entries[i]->usage);
  }
  lane.on_disk.clear();
  if (tiered) {
    lane.rows.start_round();
    for (std::size_t i = 0; i < count; ++i) {
      if ((request.rows[i] & RowStore::kOnDisk) != 0) {
        lane.on_disk.push_back(i);
      } else if (request.rows[i] != 0) {
        lane.rows.pin(request.rows[i]);
        ++lane.counts.memory_hits;
      }
    }
  }
  const bool limited = has_admission() || evicts();
  if (access == Access::read || (access == Access::gradient && limited)) request.to_create.clear();
  if (access == Access::train && has_admission()) admit(lane, request);
}

void DynamicTable::create(int lane_number, Request& request) {
  Lane& lane = lanes_[lane_number];
  as_growth([&] {
    lane.rows.make_space(std::ssize(lane.on_disk) + std::ssize(request.to_create));
    for (const std::uint32_t i : lane.on_disk) request.rows[i] = lane.rows.fetch(lane.hashes[i]);
  });
  lane.counts.disk_reads += std::ssize(lane.on_disk);
  if (!request.to_create.empty()) fill_new_rows(lane, request);
}

void DynamicTable::fill_new_rows(Lane& lane, Request& request) const {
  const std::size_t count = request.to_create.size();
  std::vector<Index> keys(count);
  std::ranges::transform(request.to_create, keys.begin(), [&](std::uint32_t i) { return request.ids[i]; });
  Tensor values = Tensor::empty({std::ssize(keys), width()}, about.dtype);
  options_.initializer({about.shape, keys, random_}, values);
  if (values.dtype() != about.dtype || values.size() != std::ssize(keys) * width()) {
    fail("variable '{}': its initializer changed the shape or type of the rows", about.name);
  }

  const Index weight_bytes = width() * size_of(about.dtype), slot_bytes = row_bytes() - weight_bytes;
  as_growth([&] {
    for (std::size_t n = 0; n < count; ++n) {
      if (n + kPrefetchAhead < count)
        lane.rows.index().prefetch(lane.hashes[request.to_create[n + kPrefetchAhead]]);
      const std::uint32_t i = request.to_create[n];
      std::uint32_t usage = 0;
      if (evicts()) note_use(lane, request, i, usage);
      request.rows[i] = lane.rows.insert(lane.hashes[i], usage);
      std::byte* row = lane.rows.row(request.rows[i]);
      std::memcpy(row, values.bytes() + n * weight_bytes, weight_bytes);
      std::memcpy(row + weight_bytes, lane.rows.row(0) + weight_bytes, slot_bytes);
    }
  });
  lane.counts.admitted += std::ssize(keys);
}

void DynamicTable::as_growth(const std::function<void()>& work) const {
  try {
    work();
  } catch (const std::bad_alloc&) {
    cannot_grow("out of memory");
  } catch (const Error& error) {
    cannot_grow(error.what());
  }
}

void DynamicTable::cannot_grow(std::string_view cause) const {
  fail(
      "variable '{}' cannot grow: {}. Bound it with --min-count, --ttl-steps or --max-keys, or keep cold "
      "rows on a disk with room through --table-memory (in C++: DynamicOptions::limits and ::storage)",
      about.name, cause);
}

bool DynamicTable::contains(Index key) const {
  const std::uint64_t hash = scramble(key);
  return lanes_[local_lane(bucket_of(hash))].rows.index().find(hash) != nullptr;
}

void DynamicTable::erase(std::span<const Index> keys) {
  for (const Index key : keys) {
    const std::uint64_t hash = scramble(key);
    RowStore& rows = lanes_[local_lane(bucket_of(hash))].rows;
    if (const KeyIndex::Entry* entry = rows.index().find(hash)) {
      rows.release(*entry);
      rows.index().erase(hash);
    }
  }
}

void DynamicTable::reserve(Index bucket, Index keys) {
  lanes_[local_lane(bucket)].rows.index().reserve(bucket, keys);
}

std::span<std::byte> DynamicTable::sketch_of(Index bucket) const {
  return lanes_[local_lane(bucket)].sketch->bytes(bucket);
}

Index DynamicTable::local_size() const {
  Index size = 0;
  for (const Lane& lane : lanes_) size += lane.rows.index().size();
  return size;
}

TableCounts DynamicTable::local_counts() const {
  TableCounts total;
  for (const Lane& lane : lanes_) {
    total.admitted += lane.counts.admitted;
    total.evicted += lane.counts.evicted;
    total.memory_hits += lane.counts.memory_hits;
    total.disk_reads += lane.counts.disk_reads;
  }
  return total;
}

}  // namespace shardgrad::detail
