#include "shardgrad/io/files/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".unfinished-";

// Absolute and without a final slash, so that it has a parent and a name.
fs::path tidy(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

fs::path hidden_beside(const fs::path& target, std::string_view suffix) {
  return tidy(target).parent_path() / fmt::format(".{}{}", tidy(target).filename().string(), suffix);
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directory(path, error);
  if (error) fail<InputError>("cannot make the folder {}: {}", path.string(), error.message());
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder) {
  using namespace std::chrono_literals;
  make_folders(folder);
  file_ = File::open_writable(folder / ".lock");
  // The ranks of a killed mpirun linger for a second or two.
  const auto deadline = std::chrono::steady_clock::now() + 4s;
  while (flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) {
      warn(fmt::format("the file system of {} has no locks, so nothing stops a second run from writing there",
                       folder.string()));
      return;
    }
    if (std::chrono::steady_clock::now() > deadline)
      fail<InputError>("{} is in use by another run; wait for it, or choose another folder", folder.string());
    std::this_thread::sleep_for(20ms);
  }
}

void make_folders(const fs::path& folder) {
  const fs::path path = tidy(folder);
  std::error_code error;
  if (fs::is_directory(path, error)) return;
  make_folders(path.parent_path());
  make_folder(path);
  File::open(path.parent_path()).sync();
}

fs::path begin_folder(const fs::path& target, std::string_view identity) {
  fs::path unfinished = hidden_beside(target, fmt::format("{}{}", kUnfinished, identity));
  make_folders(unfinished.parent_path());
  sweep_leftovers(unfinished.parent_path(), tidy(target).filename().string() + std::string(kUnfinished));
  make_folder(unfinished);
  return unfinished;
}

void commit_folder(const fs::path& finished, const fs::path& target) {
  File::open(finished).sync();
  const fs::path place = tidy(target), earlier = hidden_beside(target, ".earlier");
  if (!fs::exists(place)) {
    fs::rename(finished, place);
  } else if (renameat2(AT_FDCWD, finished.c_str(), AT_FDCWD, place.c_str(), RENAME_EXCHANGE) != 0) {
    // Network file systems cannot swap.
    fs::remove_all(earlier);
    fs::rename(place, earlier);
    fs::rename(finished, place);
  }
  File::open(place.parent_path()).sync();
  fs::remove_all(finished);
  fs::remove_all(earlier);
}

fs::path committed_folder(const fs::path& target) {
  const fs::path earlier = hidden_beside(target, ".earlier");
  return !fs::exists(target) && fs::exists(earlier) ? earlier : target;
}

void discard_folder(const fs::path& folder) {
  const fs::path hidden = hidden_beside(folder, fmt::format("{}deletion", kUnfinished));
  fs::remove_all(hidden);
  fs::rename(folder, hidden);
  fs::remove_all(hidden);
}

void sweep_leftovers(const fs::path& parent, std::string_view prefix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(fmt::format(".{}", prefix)) && name.find(kUnfinished) != std::string::npos)
      fs::remove_all(entry.path(), ignored);
  }
}

void sweep_abandoned(const fs::path& parent, std::string_view prefix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(prefix)) continue;
    // A folder with nothing beside its lock file may be one that is about to be locked.
    if (std::distance(fs::directory_iterator(entry.path(), ignored), fs::directory_iterator()) < 2) continue;
    const int lock = open((entry.path() / ".lock").c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (lock < 0) continue;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry.path(), ignored);
    close(lock);
  }
}

std::vector<Index> numbered_steps(const fs::path& folder) {
  constexpr std::string_view kPrefix = "step-";
  std::vector<Index> steps;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename();
    const Index step = name.starts_with(kPrefix) ? std::strtoll(&name[kPrefix.size()], nullptr, 10) : -1;
    if (step >= 0 && name == fmt::format("{}{}", kPrefix, step) && entry.is_directory(absent))
      steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

}  // namespace shardgrad::detail
