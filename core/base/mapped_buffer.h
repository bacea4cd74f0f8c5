#pragma once

#include <cstddef>
#include <utility>

namespace shardgrad::detail {

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Zeroed memory straight from the kernel, on huge pages once it is large. It grows by remapping, so growth
/// copies nothing and never holds the old and the new at once. Growth may move `data()`.
class MappedBuffer {
 public:
  MappedBuffer() = default;
  MappedBuffer(MappedBuffer&& other) noexcept { *this = std::move(other); }
  MappedBuffer& operator=(MappedBuffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    std::swap(used_before_, other.used_before_);
    return *this;
  }
  ~MappedBuffer();

  std::byte* data() const { return data_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

  /// Keeps the contents. Throws std::bad_alloc, with nothing changed, if there is no memory.
  void reserve(std::size_t bytes) {
    if (bytes > capacity_) grow(bytes);
  }

  /// The same, but the contents may be lost. This is the one for memory that MPI sends or receives.
  void reserve_anew(std::size_t bytes);

  /// Has the kernel provide the pages that follow the `used` bytes: as many as came into use since the last
  /// call. It may move `data()`, and does nothing if there is no memory.
  void touch_ahead(std::size_t used);

 private:
  void grow(std::size_t bytes);

  std::byte* data_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t used_before_ = 0;
};

}  // namespace shardgrad::detail
