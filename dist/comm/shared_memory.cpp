#include "shardgrad/dist/comm/shared_memory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <utility>
#include "shardgrad/core/base/mapped_buffer.h"

namespace shardgrad::detail {
namespace {

constexpr auto kSharedPage = static_cast<Index>(kHugePage);

// At an address at which huge pages can be mapped. Null if that fails.
std::byte* map_aligned(int descriptor, Index bytes) {
  std::byte* start = map_for_huge_pages(bytes, PROT_NONE);
  if (start == nullptr) return nullptr;
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) != MAP_FAILED)
    return start;
  munmap(start, bytes);
  return nullptr;
}

// Ranks in containers of their own may know another process under the same number.
std::array<Index, 2> identity_of(const struct stat& status) {
  return {static_cast<Index>(status.st_dev), static_cast<Index>(status.st_ino)};
}

int make_file(Index bytes) {
  rlimit largest{};
  getrlimit(RLIMIT_FSIZE, &largest);
  if (std::cmp_less(largest.rlim_cur, bytes)) return -1;
  const int descriptor = memfd_create("shardgrad", MFD_CLOEXEC);
  if (descriptor < 0 || ftruncate(descriptor, bytes) == 0) return descriptor;
  close(descriptor);
  return -1;
}

}  // namespace

SharedMemory::SharedMemory(const Communicator& node, Index bytes) {
  bytes = (bytes + kSharedPage - 1) / kSharedPage * kSharedPage;
  int descriptor = node.rank() == 0 ? make_file(bytes) : -1;
  struct stat status{};
  fstat(descriptor, &status);
  std::array<Index, 2> identity = identity_of(status);
  node.broadcast(std::as_writable_bytes(std::span(identity)));
  const std::string path = node.broadcast(fmt::format("/proc/{}/fd/{}", getpid(), descriptor));
  if (node.rank() != 0 && stat(path.c_str(), &status) == 0 && identity_of(status) == identity)
    descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);

  std::byte* start = descriptor < 0 ? nullptr : map_aligned(descriptor, bytes);
  if (start != nullptr) bytes_ = {start, static_cast<std::size_t>(bytes)};
  if (node.min(std::ssize(bytes_)) == 0) unmap();
  if (descriptor >= 0) close(descriptor);
}

void SharedMemory::will_write(Index begin, Index end) const {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1; older kernels refuse it, and keep small pages
  // One page ahead, so that no other rank is writing there yet.
  for (Index page = (begin + kSharedPage - 1) / kSharedPage + 1;
       (page - 1) * kSharedPage < end && page * kSharedPage < std::ssize(bytes_); ++page) {
    std::byte* start = bytes_.data() + page * kSharedPage;
    static_cast<void>(*static_cast<volatile std::byte*>(start));  // only a range with a page in it collapses
    madvise(start, kSharedPage, kCollapse);
  }
}

void SharedMemory::unmap() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  bytes_ = {};
}

}  // namespace shardgrad::detail
