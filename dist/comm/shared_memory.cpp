#include "shardgrad/dist/comm/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace shardgrad::detail {
namespace {

constexpr Index kHugePage = Index{2} << 20;

// At an address at which huge pages can be mapped. Null if that fails.
std::byte* map_aligned(int descriptor, Index bytes) {
  void* region = mmap(nullptr, bytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) return nullptr;
  const std::size_t lead = -reinterpret_cast<std::size_t>(region) % kHugePage;
  std::byte* start = static_cast<std::byte*>(region) + lead;
  if (lead > 0) munmap(region, lead);
  munmap(start + bytes, kHugePage - lead);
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
  bytes = (bytes + kHugePage - 1) / kHugePage * kHugePage;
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
  for (Index page = (begin + kHugePage - 1) / kHugePage + 1;
       (page - 1) * kHugePage < end && page * kHugePage < std::ssize(bytes_); ++page) {
    std::byte* start = bytes_.data() + page * kHugePage;
    static_cast<void>(*static_cast<volatile std::byte*>(start));  // only a range with a page in it collapses
    madvise(start, kHugePage, kCollapse);
  }
}

void SharedMemory::unmap() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  bytes_ = {};
}

}  // namespace shardgrad::detail
