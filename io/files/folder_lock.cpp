#include "shardgrad/io/files/folder_lock.h"

#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <random>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTimeBetweenBeats = std::chrono::seconds(1);
// The ranks of a killed mpirun linger for a second or two.
constexpr auto kLingering = std::chrono::seconds(4);
constexpr auto kSilenceOfTheDead = std::chrono::seconds(10);

enum class KernelLock : std::uint8_t { taken, busy, unsupported };

KernelLock try_lock(const File& file) {
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) return KernelLock::taken;
  return errno == EWOULDBLOCK || errno == EINTR ? KernelLock::busy : KernelLock::unsupported;
}

// "HOST PROCESS RANDOM COUNT", or nothing once the holder has ended in good order.
std::string read_holder(const File& file) { return file.read_text(0, 512); }

}  // namespace

std::string host_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

FolderLock::FolderLock(const std::filesystem::path& folder)
    : path_(folder / ".lock"),
      identity_(fmt::format("{} {} {:08x} ", host_name(), getpid(), std::random_device()())) {
  make_folders(folder);
  wait_for_folder();
  file_.truncate(0);
  beat();
  heart_ = std::jthread([this](const std::stop_token& end) {
    std::unique_lock lock(mutex_);
    while (!ending_.wait_for(lock, end, kTimeBetweenBeats, [&] { return end.stop_requested(); })) {
      try {
        beat();
        // Other NFS clients see only what has been flushed.
        file_.sync();
      } catch (const Error&) {
        continue;  // the run's own writes will report a disk that fails
      }
    }
  });
}

FolderLock::~FolderLock() {
  heart_ = {};
  // If this fails, the next run only waits longer.
  [[maybe_unused]] const int status = ftruncate(file_.descriptor(), 0);
  // Closing would leave the lock with any child that was forked meanwhile.
  flock(file_.descriptor(), LOCK_UN);
}

void FolderLock::beat() {
  ++beats_;
  file_.write(0, fmt::format("{}{}\n", identity_, beats_));
}

void FolderLock::wait_for_folder() {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_beat = start;
  std::string last_seen;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    // Anew each time, which makes NFS fetch the contents.
    file_ = File::open_writable(path_);
    const KernelLock lock = try_lock(file_);
    const std::string holder = read_holder(file_);
    const std::string host = holder.substr(0, holder.find(' '));
    const bool is_here = holder.empty() || host == host_name();
    if (holder.empty() ? lock != KernelLock::busy : is_here && lock == KernelLock::taken) return;

    check_stop();
    if (holder != last_seen) last_beat = Clock::now();
    last_seen = holder;
    const bool is_alive = is_here && lock == KernelLock::busy ? Clock::now() > start + kLingering
                                                              : last_beat > start + kLingering;
    if (is_alive) {
      fail<InputError>("{} is in use by another run{}; wait for it, or choose another folder",
                       path_.parent_path().string(), is_here ? "" : " on " + printable(host));
    }
    if (Clock::now() < last_beat + kSilenceOfTheDead) continue;

    warn(fmt::format("the run on {} that held {} has fallen silent; taking its place", printable(host),
                     path_.parent_path().string()));
    // A new file, since the old one may stay locked, and its holder may yet wake up and write to it.
    std::filesystem::remove(path_);
    last_beat = Clock::now();
  }
}

void FolderLock::require_held() const {
  if (read_holder(File::open(path_)).starts_with(identity_)) return;
  fail("another run has taken {} while this one was silent; nothing more is saved there",
       path_.parent_path().string());
}

}  // namespace shardgrad::detail
