#include "shardgrad/core/base/pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <new>
#include <utility>
#include <vector>

#include "shardgrad/core/base/machine.h"
#include "shardgrad/core/base/mapped_buffer.h"

namespace shardgrad::detail {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr std::size_t kSmallest = 256;
constexpr std::size_t kLargestPooled = std::size_t{8} << 20;
constexpr std::size_t kMostCachedBytes = std::size_t{64} << 20;
constexpr std::size_t kLargestSpare = std::size_t{128} << 20, kMostSpareBytes = std::size_t{512} << 20;

// Four sizes to each power of two waste at most a quarter.
std::size_t round_up(std::size_t bytes) {
  bytes = std::max(bytes, kSmallest);
  const std::size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

std::size_t class_of(std::size_t rounded) {
  const auto top = static_cast<std::size_t>(std::bit_width(rounded) - 1);
  return top * 4 + ((rounded >> (top - 2)) & 3);
}

std::atomic<double> memory_ceiling = 0;  // 0 for none

// For memory that is new to the process.
void require_below_ceiling(std::size_t bytes) {
  constexpr std::size_t kBytesBetweenLooks = std::size_t{16} << 20;
  thread_local std::size_t since_look = 0;
  if (memory_ceiling == 0 || (since_look += bytes) < kBytesBetweenLooks) return;
  since_look = 0;
  if (static_cast<double>(resident_bytes() + bytes + kBytesBetweenLooks) > memory_ceiling)
    throw std::bad_alloc();
}

// The header of a piece of memory that is not in use.
struct Piece {
  Piece* older;
  std::size_t bytes;
};

void delete_all(Piece* piece) {
  while (piece != nullptr) {
    Piece* older = piece->older;
    ::operator delete(piece, kAlignment);
    piece = older;
  }
}

// Where other threads leave the pieces that one thread allocated. Blocks are made on all threads and mostly
// freed on one, whose cache would otherwise fill up while the others' stay empty.
class Inbox {
 public:
  ~Inbox() { delete_all(take_all()); }

  void add(void* memory, std::size_t bytes) {
    auto* piece = new (memory) Piece{newest_.load(std::memory_order_relaxed), bytes};
    while (!newest_.compare_exchange_weak(piece->older, piece, std::memory_order_release)) {
    }
  }

  Piece* take_all() { return newest_.exchange(nullptr, std::memory_order_acquire); }

 private:
  std::atomic<Piece*> newest_ = nullptr;
};

// Static tensors are freed after their thread's cache is gone.
thread_local bool cache_destroyed = false;

class Cache {
 public:
  ~Cache() {
    cache_destroyed = true;
    std::ranges::for_each(newest_, delete_all);
  }

  void* take(std::size_t rounded) {
    Piece*& newest = newest_[class_of(rounded)];
    if (newest == nullptr) empty_inbox();
    if (newest == nullptr) {
      require_below_ceiling(rounded);
      return ::operator new(rounded, kAlignment);
    }
    bytes_ -= rounded;
    return std::exchange(newest, newest->older);
  }

  void keep(void* memory, std::size_t rounded) {
    if (bytes_ + rounded > kMostCachedBytes) return ::operator delete(memory, kAlignment);
    bytes_ += rounded;
    Piece*& newest = newest_[class_of(rounded)];
    newest = new (memory) Piece{newest, rounded};
  }

  // New pages cost as much to clear as an op takes to fill them. All spares go before more is mapped, so they
  // do not add to the peak of large tensors.
  MappedBuffer take_large(std::size_t rounded) {
    const auto spare = std::ranges::find(large_, rounded, &Large::first);
    MappedBuffer buffer;
    if (spare != large_.end()) {
      buffer = std::move(spare->second);
      large_.erase(spare);
      return buffer;
    }
    large_.clear();
    require_below_ceiling(rounded);
    buffer.reserve(rounded);
    return buffer;
  }

  void keep_large(MappedBuffer buffer, std::size_t rounded) {
    std::size_t bytes = rounded;
    for (const Large& spare : large_) bytes += spare.first;
    if (bytes <= kMostSpareBytes) large_.emplace_back(rounded, std::move(buffer));
  }

  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();

 private:
  void empty_inbox() {
    for (Piece* piece = inbox->take_all(); piece != nullptr;) {
      Piece* older = piece->older;
      keep(piece, piece->bytes);
      piece = older;
    }
  }

  std::array<Piece*, 4 * std::bit_width(kLargestPooled)> newest_{};
  std::size_t bytes_ = 0;
  using Large = std::pair<std::size_t, MappedBuffer>;
  std::vector<Large> large_;
};

thread_local Cache cache;

}  // namespace

MemoryCeiling::MemoryCeiling(double bytes) { memory_ceiling = bytes; }
MemoryCeiling::~MemoryCeiling() { memory_ceiling = 0; }

std::shared_ptr<std::byte> allocate_pooled(std::size_t bytes) {
  if (bytes > kLargestSpare || cache_destroyed) {
    require_below_ceiling(bytes);
    const auto buffer = std::make_shared<MappedBuffer>();
    buffer->reserve(std::max(bytes, kSmallest));
    return {buffer, buffer->data()};
  }
  const std::size_t rounded = round_up(bytes);
  if (bytes > kLargestPooled) {
    const auto buffer = std::make_shared<MappedBuffer>(cache.take_large(rounded));
    return {buffer->data(), [buffer, rounded, home = cache.inbox](std::byte* /*freed*/) {
              if (!cache_destroyed && cache.inbox == home) cache.keep_large(std::move(*buffer), rounded);
            }};
  }
  return {static_cast<std::byte*>(cache.take(rounded)), [rounded, home = cache.inbox](std::byte* freed) {
            if (!cache_destroyed && cache.inbox == home) {
              cache.keep(freed, rounded);
            } else {
              home->add(freed, rounded);
            }
          }};
}

}  // namespace shardgrad::detail
