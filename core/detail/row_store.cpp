#include "shardgrad/core/detail/row_store.h"

#include <algorithm>
#include <cstring>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

constexpr Index kBufferBytes = Index{1} << 20;
constexpr Index kPrefetchAhead = 12;

}  // namespace

RowStore::RowStore(Index first_bucket, Index end_bucket, Index row_bytes, std::optional<DiskTier> tier)
    : index_(first_bucket, end_bucket), row_bytes_(row_bytes), tier_(std::move(tier)) {
  memory_.reserve(row_bytes_);
  if (tier_) log_ = File::scratch(tier_->folder);
}

void RowStore::read(std::uint32_t number, std::byte* out) const {
  if ((number & kOnDisk) == 0) {
    std::memcpy(out, row(number), row_bytes_);
  } else {
    log_.read((number ^ kOnDisk) * record_bytes() + Index{sizeof(std::uint64_t)}, out, row_bytes_);
  }
}

std::uint32_t RowStore::allocate(std::uint64_t hash) {
  std::uint32_t number = rows_made_;
  if (free_rows_.empty()) {
    if (rows_made_ == kOnDisk) fail("one thread's share of a table is limited to 2^31 rows");
    memory_.reserve((number + Index{1}) * row_bytes_);
    if (tier_) {
      resident_memory_.reserve((number + std::size_t{1}) * sizeof(Resident));
      residents_ = resident_memory_.as<Resident>();
    }
    ++rows_made_;
  } else {
    number = free_rows_.back();
    free_rows_.pop_back();
  }
  if (tier_) residents_[number] = {hash, round_, false};
  return number;
}

std::uint32_t RowStore::insert(std::uint64_t hash, std::uint32_t usage) {
  const std::uint32_t number = allocate(hash);
  index_.insert({hash, number, usage});
  return number;
}

std::uint32_t RowStore::fetch(std::uint64_t hash) {
  KeyIndex::Entry& entry = *index_.find(hash);
  const std::uint32_t number = allocate(hash);
  read(entry.row, row(number));
  residents_[number].second_chance = true;
  ++dead_records_;
  return entry.row = number;
}

void RowStore::release(const KeyIndex::Entry& entry) {
  if ((entry.row & kOnDisk) != 0) {
    ++dead_records_;
    return;
  }
  free_rows_.push_back(entry.row);
  if (tier_) residents_[entry.row].round = 0;
}

void RowStore::make_space(Index count) {
  if (!tier_) return;
  const Index budget = tier_->memory_bytes / (row_bytes_ + Index{sizeof(Resident)});
  const Index held = rows_made_ - 1 - std::ssize(free_rows_);
  const Index wanted = std::min(held, held + count - budget);
  if (wanted <= 0) return;
  if (dead_records_ > log_records_ / 2 && dead_records_ * record_bytes() > kBufferBytes) rewrite_log({});

  std::vector<std::uint32_t> victims;
  for (Index looked = 0; looked < 2 * Index{rows_made_} && std::ssize(victims) < wanted; ++looked) {
    if (++clock_hand_ >= rows_made_) clock_hand_ = 1;
    Resident& resident = residents_[clock_hand_];
    if (resident.round == 0 || resident.round == round_ || std::exchange(resident.second_chance, false))
      continue;
    resident.round = round_;  // not chosen twice
    victims.push_back(clock_hand_);
  }
  const std::size_t batch = kBufferBytes / record_bytes() + 1;
  for (std::size_t at = 0; at < victims.size(); at += batch) {
    append_to_log(std::span(victims).subspan(at, std::min(batch, victims.size() - at)));
  }
}

void RowStore::append_to_log(std::span<const std::uint32_t> victims) {
  const Index count = std::ssize(victims);
  if (log_records_ + count >= kOnDisk) fail("one thread's share of a table is limited to 2^31 rows on disk");
  buffer_.resize(count * record_bytes());
  for (Index i = 0; i < count; ++i) {
    std::byte* record = buffer_.data() + i * record_bytes();
    std::memcpy(record, &residents_[victims[i]].hash, sizeof(std::uint64_t));
    std::memcpy(record + sizeof(std::uint64_t), row(victims[i]), row_bytes_);
  }
  // The index changes only once the write has succeeded.
  log_.write(log_records_ * record_bytes(), buffer_.data(), std::ssize(buffer_));
  for (Index i = 0; i < count; ++i) {
    if (i + kPrefetchAhead < count) index_.prefetch(residents_[victims[i + kPrefetchAhead]].hash);
    KeyIndex::Entry& entry = *index_.find(residents_[victims[i]].hash);
    release(entry);
    entry.row = kOnDisk | static_cast<std::uint32_t>(log_records_++);
  }
}

// Copies the live records, each followed by `tail`: within the log, or to a new one if they grow.
void RowStore::rewrite_log(std::span<const std::byte> tail) {
  File wider = tail.empty() ? File() : File::scratch(tier_->folder);
  const File& target = tail.empty() ? log_ : wider;
  const Index batch = kBufferBytes / record_bytes() + 1, new_bytes = record_bytes() + std::ssize(tail);
  std::vector<std::byte> live;
  Index kept = 0;
  for (Index first = 0; first < log_records_; first += batch) {
    const Index count = std::min(batch, log_records_ - first), kept_before = kept;
    buffer_.resize(count * record_bytes());
    log_.read(first * record_bytes(), buffer_.data(), std::ssize(buffer_));
    const auto hash_at = [&](Index i) {
      std::uint64_t hash = 0;
      std::memcpy(&hash, buffer_.data() + i * record_bytes(), sizeof hash);
      return hash;
    };
    live.clear();
    for (Index i = 0; i < count; ++i) {
      if (i + kPrefetchAhead < count) index_.prefetch(hash_at(i + kPrefetchAhead));
      KeyIndex::Entry* entry = index_.find(hash_at(i));
      if (entry == nullptr || entry->row != (kOnDisk | (first + i))) continue;
      entry->row = kOnDisk | static_cast<std::uint32_t>(kept++);
      live.insert(live.end(), buffer_.begin() + i * record_bytes(),
                  buffer_.begin() + (i + 1) * record_bytes());
      live.insert(live.end(), tail.begin(), tail.end());
    }
    target.write(kept_before * new_bytes, live.data(), std::ssize(live));
  }
  if (!tail.empty()) log_ = std::move(wider);
  log_.truncate(kept * new_bytes);
  log_records_ = kept;
  dead_records_ = 0;
}

void RowStore::widen(std::span<const std::byte> tail) {
  if (log_records_ > 0) rewrite_log(tail);
  const Index wider = row_bytes_ + std::ssize(tail);
  memory_.reserve(rows_made_ * wider);
  // From the last row back, so that no row lands on one that has yet to move.
  for (Index number = rows_made_ - Index{1}; number >= 0; --number) {
    std::byte* to = memory_.data() + number * wider;
    std::memmove(to, memory_.data() + number * row_bytes_, row_bytes_);
    std::ranges::copy(tail, to + row_bytes_);
  }
  row_bytes_ = wider;
}

}  // namespace shardgrad::detail
