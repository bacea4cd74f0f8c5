#include "shardgrad/core/rows/row_store.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

constexpr Index kBufferBytes = Index{1} << 20;
constexpr Index kPrefetchAhead = 12;

}  // namespace

RowStore::RowStore(Index first_sector, Index end_sector, Index row_bytes, std::optional<DiskTier> tier)
    : index_(first_sector, end_sector), row_bytes_(row_bytes), tier_(std::move(tier)) {
  memory_.reserve(row_bytes_);
  if (tier_) adopt(copy_live_records({}));
}

void RowStore::read(std::uint32_t number, std::byte* out) const {
  if ((number & kOnDisk) == 0) {
    std::memcpy(out, row(number), row_bytes_);
  } else {
    log_.read((number ^ kOnDisk) * row_bytes_, out, row_bytes_);
  }
}

void RowStore::scan_log(const std::function<void(Index, const std::byte*)>& visit) const {
  const Index batch = kBufferBytes / row_bytes_ + 1;
  std::vector<std::byte> rows;
  for (Index first = 0; first < log_records_; first += batch) {
    const Index count = std::min(batch, log_records_ - first);
    rows.resize(count * row_bytes_);
    log_.read(first * row_bytes_, rows.data(), std::ssize(rows));
    for (Index i = 0; i < count; ++i) visit(first + i, &rows[i * row_bytes_]);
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
  // Compacting also scans the index, which a small log would not be worth. A forked child needs a log of its
  // own, or it would append at the same place as its parent.
  if (log_owner_ != getpid() ||
      dead_records_ > std::max({log_records_ / 2, index_.size() / 8, kBufferBytes / row_bytes_}))
    adopt(copy_live_records({}));

  std::vector<std::uint32_t> victims;
  for (Index looked = 0; looked < 2 * Index{rows_made_} && std::ssize(victims) < wanted; ++looked) {
    if (++clock_hand_ >= rows_made_) clock_hand_ = 1;
    Resident& resident = residents_[clock_hand_];
    if (resident.round == 0 || resident.round == round_ || std::exchange(resident.second_chance, false))
      continue;
    resident.round = round_;  // not chosen twice
    victims.push_back(clock_hand_);
  }
  const std::size_t batch = kBufferBytes / row_bytes_ + 1;
  for (std::size_t at = 0; at < victims.size(); at += batch) {
    append_to_log(std::span(victims).subspan(at, std::min(batch, victims.size() - at)));
  }
}

void RowStore::append_to_log(std::span<const std::uint32_t> victims) {
  const Index count = std::ssize(victims);
  if (log_records_ + count >= kOnDisk) fail("one thread's share of a table is limited to 2^31 rows on disk");
  buffer_.resize(count * row_bytes_);
  for (Index i = 0; i < count; ++i) std::memcpy(buffer_.data() + i * row_bytes_, row(victims[i]), row_bytes_);
  // The index changes only once the write has succeeded.
  log_.write(log_records_ * row_bytes_, buffer_.data(), std::ssize(buffer_));
  for (Index i = 0; i < count; ++i) {
    if (i + kPrefetchAhead < count) index_.prefetch(residents_[victims[i + kPrefetchAhead]].hash);
    KeyIndex::Entry& entry = *index_.find(residents_[victims[i]].hash);
    release(entry);
    entry.row = kOnDisk | static_cast<std::uint32_t>(log_records_++);
  }
}

RowStore::NewLog RowStore::copy_live_records(std::span<const std::byte> tail) const {
  if (!tier_) return {};
  NewLog copy{File::scratch(tier_->folder), std::vector<NewLog::Group>(log_records_ / 64 + 1)};
  index_.for_each([&](const KeyIndex::Entry& entry) {
    const std::uint32_t record = entry.row ^ kOnDisk;
    if (record < kOnDisk) copy.groups[record / 64].live |= std::uint64_t{1} << record % 64;
  });
  for (NewLog::Group& group : copy.groups) {
    group.live_before = static_cast<std::uint32_t>(copy.records);
    copy.records += std::popcount(group.live);
  }

  std::vector<std::byte> live;
  Index written = 0;
  const auto flush = [&] {
    copy.file.write(written, live.data(), std::ssize(live));
    written += std::ssize(live);
    live.clear();
  };
  scan_log([&](Index record, const std::byte* bytes) {
    if ((copy.groups[record / 64].live >> record % 64 & 1) == 0) return;
    live.insert(live.end(), bytes, bytes + row_bytes_);
    live.insert(live.end(), tail.begin(), tail.end());
    if (std::ssize(live) >= kBufferBytes) flush();
  });
  flush();
  return copy;
}

void RowStore::adopt(NewLog log) {
  if (log.groups.empty()) return;
  index_.for_each([&](KeyIndex::Entry& entry) {
    const std::uint32_t record = entry.row ^ kOnDisk;
    if (record >= kOnDisk) return;
    const NewLog::Group& group = log.groups[record / 64];
    const std::uint64_t earlier = group.live & ((std::uint64_t{1} << record % 64) - 1);
    entry.row = kOnDisk | (group.live_before + std::popcount(earlier));
  });
  log_ = std::move(log.file);
  log_owner_ = getpid();
  log_records_ = log.records;
  dead_records_ = 0;
}

RowStore::NewLog RowStore::prepare_to_widen(std::span<const std::byte> tail) {
  memory_.reserve(rows_made_ * (row_bytes_ + std::ssize(tail)));
  return copy_live_records(tail);
}

void RowStore::widen(std::span<const std::byte> tail, NewLog prepared) {
  adopt(std::move(prepared));
  const Index wider = row_bytes_ + std::ssize(tail);
  // From the last row back, so that no row lands on one that has yet to move.
  for (Index number = rows_made_ - Index{1}; number >= 0; --number) {
    std::byte* to = memory_.data() + number * wider;
    std::memmove(to, memory_.data() + number * row_bytes_, row_bytes_);
    std::ranges::copy(tail, to + row_bytes_);
  }
  row_bytes_ = wider;
}

}  // namespace shardgrad::detail
