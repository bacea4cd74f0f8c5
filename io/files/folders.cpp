#include "shardgrad/io/files/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".unfinished-";

// Absolute and without a final slash, so that it has a parent and a name.
fs::path tidy(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

fs::path behind_links(const fs::path& path) {
  return tidy(fs::is_symlink(tidy(path)) ? fs::weakly_canonical(link_target(tidy(path))) : path);
}

fs::path hidden_beside(const fs::path& target, std::string_view suffix) {
  return tidy(target).parent_path() / fmt::format(".{}{}", tidy(target).filename().string(), suffix);
}

// Under a name of its own each time, since an earlier deletion may not have finished.
void discard_as(const fs::path& folder, const fs::path& target) {
  const fs::path hidden =
      hidden_beside(target, fmt::format("{}{:08x}-deletion", kUnfinished, std::random_device()()));
  rename_path(folder, hidden);
  std::error_code left_for_later;
  fs::remove_all(hidden, left_for_later);
}

// NFS names a deleted file so while it is open.
bool is_deleted(const fs::path& file) { return file.filename().string().starts_with(".nfs"); }

// The new files get the permissions of the old ones, and are joined by those that are not ours.
void inherit_from(const fs::path& old, const fs::path& finished, const IsOurs& is_ours) {
  std::vector<fs::path> others;
  fs::path example;
  for (const fs::directory_entry& entry : fs::directory_iterator(old)) {
    if (is_ours(entry.path().filename())) {
      example = entry.path();
    } else if (!is_deleted(entry.path())) {
      others.push_back(entry.path());
    }
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(finished))
    copy_permissions(example, entry.path());
  for (const fs::path& file : others) {
    std::error_code error;
    fs::copy(file, finished / file.filename(), fs::copy_options::copy_symlinks | fs::copy_options::recursive,
             error);
    if (error) fail("cannot keep {}: {}", file.string(), error.message());
  }
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directory(path, error);
  if (error) fail<InputError>("cannot make the folder {}: {}", path.string(), error.message());
}

}  // namespace

void rename_path(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) fail("cannot rename {} to {}: {}", from.string(), to.string(), error.message());
}

void make_folders(const fs::path& folder) {
  const fs::path path = tidy(folder);
  std::error_code error;
  if (fs::is_directory(path, error)) return;
  make_folders(path.parent_path());
  make_folder(path);
  File::open(path.parent_path()).sync();
}

fs::path begin_folder(const fs::path& name, std::string_view identity) {
  const fs::path target = behind_links(name);
  fs::path unfinished = hidden_beside(target, fmt::format("{}{}", kUnfinished, identity));
  make_folders(unfinished.parent_path());
  sweep_leftovers(unfinished.parent_path(), tidy(target).filename().string() + std::string(kUnfinished));
  make_folder(unfinished);
  copy_permissions(target, unfinished);
  return unfinished;
}

void commit_folder(const fs::path& finished, const fs::path& name, const IsOurs& is_ours) {
  const fs::path target = behind_links(name);
  if (fs::is_directory(target)) inherit_from(target, finished, is_ours);
  File::open(finished).sync();
  const fs::path earlier = hidden_beside(target, ".earlier");
  if (!fs::exists(target)) {
    rename_path(finished, target);
  } else if (renameat2(AT_FDCWD, finished.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) != 0) {
    // Network file systems cannot swap.
    if (fs::exists(earlier)) discard_as(earlier, target);
    rename_path(target, earlier);
    rename_path(finished, target);
  }
  File::open(target.parent_path()).sync();
  std::error_code left_for_later;
  fs::remove_all(finished, left_for_later);
  if (fs::exists(earlier)) discard_as(earlier, target);
}

fs::path committed_folder(const fs::path& target) {
  const fs::path earlier = hidden_beside(link_target(tidy(target)), ".earlier");
  std::error_code unreadable;
  return !fs::exists(target, unreadable) && fs::exists(earlier, unreadable) ? earlier : target;
}

void discard_folder(const fs::path& folder, const IsOurs& is_ours) {
  std::vector<fs::path> others;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    const bool is_litter =
        is_deleted(name) || name == ".DS_Store" || name == "Thumbs.db" || name == "desktop.ini";
    if (!fs::is_directory(entry.symlink_status()) && !is_ours(name) && !is_litter)
      others.push_back(entry.path());
  }
  // Only the link to a folder goes, and none of its files.
  if (fs::is_symlink(folder)) others.clear();
  for (const fs::path& file : others) {
    fs::path kept = tidy(folder).concat(".kept") / file.lexically_relative(folder);
    while (fs::exists(kept)) kept += "~";
    make_folders(kept.parent_path());
    rename_path(file, kept);
  }
  discard_as(folder, folder);
}

bool is_stray_file(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  return !entry.is_directory() && (name.starts_with('.') || name == "Thumbs.db" || name == "desktop.ini");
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
