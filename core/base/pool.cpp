#include "shardgrad/core/base/pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "shardgrad/core/base/mapped_buffer.h"

namespace shardgrad::detail {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr std::size_t kSmallest = 256;
constexpr std::size_t kLargestPooled = std::size_t{8} << 20;
constexpr std::size_t kMostCachedBytes = std::size_t{64} << 20;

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

// Static tensors are freed after their thread's cache is gone.
thread_local bool cache_destroyed = false;

class Cache {
 public:
  ~Cache() {
    cache_destroyed = true;
    for (Piece* piece : newest_) {
      while (piece != nullptr) ::operator delete(std::exchange(piece, piece->older), kAlignment);
    }
  }

  void* take(std::size_t rounded) {
    Piece*& newest = newest_[class_of(rounded)];
    if (newest == nullptr) return nullptr;
    bytes_ -= rounded;
    return std::exchange(newest, newest->older);
  }

  bool keep(void* memory, std::size_t rounded) {
    if (bytes_ + rounded > kMostCachedBytes) return false;
    bytes_ += rounded;
    Piece*& newest = newest_[class_of(rounded)];
    newest = new (memory) Piece{newest};
    return true;
  }

 private:
  struct Piece {
    Piece* older;
  };
  std::array<Piece*, 4 * std::bit_width(kLargestPooled)> newest_{};
  std::size_t bytes_ = 0;
};

thread_local Cache cache;

}  // namespace

std::shared_ptr<std::byte> allocate_pooled(std::size_t bytes) {
  if (bytes > kLargestPooled) {
    const auto buffer = std::make_shared<MappedBuffer>();
    buffer->reserve(bytes);
    return {buffer, buffer->data()};
  }
  const std::size_t rounded = round_up(bytes);
  void* memory = cache_destroyed ? nullptr : cache.take(rounded);
  if (memory == nullptr) memory = ::operator new(rounded, kAlignment);
  return {static_cast<std::byte*>(memory), [rounded](std::byte* freed) {
            if (cache_destroyed || !cache.keep(freed, rounded)) ::operator delete(freed, kAlignment);
          }};
}

}  // namespace shardgrad::detail
