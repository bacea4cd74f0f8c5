#include "shardgrad/io/checkpoint/mapped_extent.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstring>

#include "shardgrad/core/base/hash.h"

namespace shardgrad::detail {
namespace {

const Index kPageBytes = sysconf(_SC_PAGESIZE);
std::atomic<Index> mapping_faults = 0;
thread_local volatile bool is_reading_mapped = false;

// The reader goes on over zeros, and then finds that the state of every file has changed.
void on_mapping_fault(int number, siginfo_t* fault, void* /*context*/) {
  ++mapping_faults;
  char* address = static_cast<char*>(fault->si_addr);
  if (is_reading_mapped && fault->si_code == BUS_ADRERR &&
      mmap(address - reinterpret_cast<std::uintptr_t>(address) % kPageBytes, kPageBytes, PROT_READ,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
    return;
  std::signal(number, SIG_DFL);
  raise(number);
}

std::vector<FileState> states_of(std::span<const MappedFile> files) {
  std::vector<FileState> states;
  for (const auto& [file, path, size] : files) {
    const File::Stamp stamp = file.stamp();
    if (stamp.size != size)
      fail<DamagedCheckpoint>("{} was overwritten while in use: it has {} bytes, not {}", path, stamp.size,
                              size);
    states.push_back(static_cast<FileState>(scramble(stamp.modified + mapping_faults)) | 1);
  }
  return states;
}

}  // namespace

void catch_mapping_faults() {
  struct sigaction action{};
  action.sa_sigaction = on_mapping_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

MappedExtent::MappedExtent(const File& file, const std::string& path, const PartEntry& part,
                           const std::string& dataset)
    : name_(fmt::format("{} is damaged: {}", path, dataset)),
      size_(part.extents.at(dataset).bytes),
      shift_(std::countr_zero(static_cast<std::uint64_t>(part.checked_bytes))),
      checksums_((size_ + part.checked_bytes - 1) / part.checked_bytes),
      checked_in_(checksums_.size()) {
  if (size_ == 0) return;
  const Extent& extent = part.extents.at(dataset);
  file.read(extent.checksums, checksums_.data(), std::ssize(std::as_bytes(std::span(checksums_))));
  const Index lead = extent.offset % kPageBytes;
  void* pages = mmap(nullptr, lead + size_, PROT_READ, MAP_SHARED, file.descriptor(), extent.offset - lead);
  if (pages == MAP_FAILED) fail("cannot map {}: {}", path, std::strerror(errno));
  pages_ = {static_cast<std::byte*>(pages), static_cast<std::size_t>(lead + size_)};
  bytes_ = pages_.data() + lead;
}

// In pieces, since other threads cannot map memory while one is unmapped.
MappedExtent::~MappedExtent() {
  constexpr std::size_t kBytesAtOnce = std::size_t{4} << 20;
  for (std::size_t at = 0; at < pages_.size(); at += kBytesAtOnce)
    munmap(&pages_[at], std::min(kBytesAtOnce, pages_.size() - at));
}

void MappedExtent::check(Index stretch, FileState state) const {
  const Index start = stretch << shift_;
  if (hash_bytes(bytes_ + start, std::min(Index{1} << shift_, size_ - start)) != checksums_[stretch])
    fail<DamagedCheckpoint>("{} does not match its checksum from byte {}", name_, start);
  checked_in_[stretch].store(state, std::memory_order_relaxed);
}

void read_mapped(std::span<const MappedFile> files,
                 const std::function<void(std::span<const FileState>)>& read) {
  constexpr int kAttempts = 3;
  is_reading_mapped = true;
  const std::shared_ptr<void> at_the_end(nullptr, [](void*) { is_reading_mapped = false; });
  std::vector<FileState> states = states_of(files);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    read(states);
    if (const std::vector<FileState> before = std::exchange(states, states_of(files)); before == states)
      return;
  }
  fail<DamagedCheckpoint>("{} is being overwritten while in use", files.front().path);
}

}  // namespace shardgrad::detail
