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
  int descriptor = node.rank() == 0 ? make_file(bytes) : -1;
  struct stat status{};
  fstat(descriptor, &status);
  std::array<Index, 2> identity = identity_of(status);
  node.broadcast(std::as_writable_bytes(std::span(identity)));
  const std::string path = node.broadcast(fmt::format("/proc/{}/fd/{}", getpid(), descriptor));
  if (node.rank() != 0 && stat(path.c_str(), &status) == 0 && identity_of(status) == identity)
    descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);

  void* start =
      descriptor < 0 ? MAP_FAILED : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), static_cast<std::size_t>(bytes)};
  if (node.min(std::ssize(bytes_)) == 0) unmap();
  if (descriptor >= 0) close(descriptor);
}

void SharedMemory::unmap() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  bytes_ = {};
}

}  // namespace shardgrad::detail
