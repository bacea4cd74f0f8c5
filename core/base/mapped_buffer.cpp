#include "shardgrad/core/base/mapped_buffer.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <new>

namespace shardgrad::detail {
namespace {

constexpr std::size_t kSmallStep = std::size_t{64} << 10;
// MADV_POPULATE_WRITE, which older headers lack. A kernel before 5.14 refuses it, and only speed is lost.
constexpr int kPopulateForWriting = 23;

constexpr int kAccess = PROT_READ | PROT_WRITE;

// At a multiple of `kHugePage`. Null if there is no memory.
std::byte* map_for_huge_pages(std::size_t bytes) {
  void* region = mmap(nullptr, bytes + kHugePage, kAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) return nullptr;
  const std::size_t lead = -reinterpret_cast<std::size_t>(region) % kHugePage;
  std::byte* start = static_cast<std::byte*>(region) + lead;
  if (lead > 0) munmap(region, lead);
  munmap(start + bytes, kHugePage - lead);
  return start;
}

}  // namespace

MappedBuffer::~MappedBuffer() {
  if (data_ != nullptr) munmap(data_, capacity_);
}

void MappedBuffer::touch_ahead(std::size_t used) {
  constexpr std::size_t kMostAhead = 8 * kHugePage;
  const std::size_t before = std::exchange(used_before_, used);
  if (before == 0 || used <= before) return;
  const std::size_t start = used / kHugePage * kHugePage, end = used + std::min(used - before, kMostAhead);
  try {
    reserve(end);
  } catch (const std::bad_alloc&) {
    return;
  }
  madvise(data_ + start, end - start, kPopulateForWriting);
}

void MappedBuffer::reserve_anew(std::size_t bytes) {
  if (bytes <= capacity_) return;
  MappedBuffer fresh;
  fresh.grow(std::max(bytes, capacity_ + capacity_ / 4));
  *this = std::move(fresh);
}

void MappedBuffer::grow(std::size_t bytes) {
  // Untouched pages cost nothing, so only address space pays for growing ahead of need.
  const bool huge = bytes > kHugePage / 4;
  const std::size_t step = huge ? kHugePage : kSmallStep;
  const std::size_t capacity = (std::max(bytes, capacity_ + capacity_ / 4) + step - 1) / step * step;

  // Huge pages survive a move only between addresses that are aligned to them.
  auto* start =
      huge ? map_for_huge_pages(capacity)
           : static_cast<std::byte*>(mmap(nullptr, capacity, kAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start == nullptr || start == MAP_FAILED) throw std::bad_alloc();
  if (capacity_ >= kHugePage) {
    // UCX up to 1.14 replaces the C library's mremap by one that drops the address. It need not hear of this
    // move, since MPI never sees a buffer that grows this way.
    if (syscall(SYS_mremap, data_, capacity_, capacity, MREMAP_MAYMOVE | MREMAP_FIXED, start) == -1) {
      munmap(start, capacity);
      throw std::bad_alloc();
    }
  } else {
    // A small buffer is copied instead, which puts its contents on a huge page too.
    if (huge) madvise(start, capacity, MADV_HUGEPAGE);
    std::copy_n(data_, capacity_, start);
    if (data_ != nullptr) munmap(data_, capacity_);
  }
  data_ = start;
  capacity_ = capacity;
}

}  // namespace shardgrad::detail
