#include "shardgrad/core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "shardgrad/core/error.h"

namespace shardgrad::detail {

struct File::Handle {
  int descriptor;
  std::string name;

  Handle(int opened, std::string path) : descriptor(opened), name(std::move(path)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close(descriptor); }
};

File::File(int descriptor, std::string name)
    : handle_(std::make_shared<Handle>(descriptor, std::move(name))) {}

int File::descriptor() const { return handle_->descriptor; }

File File::window(Index offset, Index size) const {
  File part = *this;
  part.window_start_ += offset;
  part.window_size_ = size;
  return part;
}

File File::open(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail<InputError>("cannot read {}: {}", path.string(), std::strerror(errno));
  return {descriptor, path.string()};
}

File File::open_writable(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail<InputError>("cannot write {}: {}", path.string(), std::strerror(errno));
  return {descriptor, path.string()};
}

File File::scratch(const std::filesystem::path& folder) {
  std::string name = folder / "shardgrad-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0)
    fail<InputError>("cannot make a scratch file in {}: {}; set TMPDIR", folder.string(),
                     std::strerror(errno));
  unlink(name.c_str());
  return {descriptor, "a scratch file in " + folder.string()};
}

File File::in_memory() {
  const int descriptor = memfd_create("shardgrad", MFD_CLOEXEC);
  if (descriptor < 0) fail("cannot make a file in memory: {}", std::strerror(errno));
  return {descriptor, "a file in memory"};
}

void File::failed(std::string_view action) const {
  fail("cannot {} {}: {}", action, handle_->name, std::strerror(errno));
}

File::Stamp File::stamp() const {
  struct stat status{};
  if (fstat(descriptor(), &status) != 0) failed("examine");
  return {status.st_ino, status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

Index File::size() const { return window_size_ ? *window_size_ : stamp().size; }

Index File::read_some(Index offset, void* out, Index bytes) const {
  if (window_size_) bytes = std::min(bytes, *window_size_ - offset);
  offset += window_start_;
  Index done = 0;
  while (done < bytes) {
    const ssize_t count = pread(descriptor(), static_cast<char*>(out) + done, bytes - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) failed("read");
    if (count > 0) done += count;
  }
  return done;
}

void File::read(Index offset, void* out, Index bytes) const {
  if (read_some(offset, out, bytes) < bytes) {
    fail<InputError>("{} ends at byte {}, but {} bytes were expected", handle_->name, stamp().size,
                     window_start_ + offset + bytes);
  }
}

std::string File::read_text(Index offset, Index most_bytes) const {
  std::string text(most_bytes, '\0');
  text.resize(read_some(offset, text.data(), most_bytes));
  return text;
}

void File::write(Index offset, const void* data, Index bytes) const {
  for (Index done = 0; done < bytes;) {
    const ssize_t count =
        pwrite(descriptor(), static_cast<const char*>(data) + done, bytes - done, offset + done);
    if (count < 0 && errno != EINTR) failed("write");
    if (count > 0) done += count;
  }
}

void File::truncate(Index bytes) const {
  if (ftruncate(descriptor(), bytes) != 0) failed("resize");
}

void File::sync() const {
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (fsync(descriptor()) != 0 && errno != EINVAL) failed("sync");
}

void File::will_read(Index offset, Index bytes) const {
  posix_fadvise(descriptor(), window_start_ + offset, bytes, POSIX_FADV_WILLNEED);
}

void File::start_writeback() const { sync_file_range(descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE); }

std::filesystem::path scratch_folder() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

std::filesystem::path link_target(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code absent;
  // A link in /proc, such as the one behind /dev/stdout, stands for a stream that is open already.
  const auto is_stream = [&] {
    return std::filesystem::canonical(path.parent_path(), absent).string().starts_with("/proc/");
  };
  for (int links = 0; links < kMostLinks && std::filesystem::is_symlink(path, absent) && !is_stream();
       ++links)
    path = path.parent_path() / std::filesystem::read_symlink(path);
  return path;
}

void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) {
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) return;
  // Another group must not get the rights of the old one.
  const bool keeps_group =
      chown(to.c_str(), old.st_uid, old.st_gid) == 0 || chown(to.c_str(), -1, old.st_gid) == 0;
  chmod(to.c_str(), old.st_mode & (keeps_group ? 07777 : 07707));
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  if (const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
      size > 0 && keeps_group)
    setxattr(to.c_str(), kAccessList, list.data(), size, 0);
}

void write_atomically(const std::filesystem::path& name, std::string_view text) {
  const std::filesystem::path path = link_target(name);
  const std::filesystem::path unfinished = path.string() + ".tmp";
  try {
    const File file = File::open_writable(unfinished);
    copy_permissions(path, unfinished);
    file.truncate(0);
    file.write(0, text);
    file.sync();
    if (std::rename(unfinished.c_str(), path.c_str()) != 0)
      fail("cannot write {}: {}", path.string(), std::strerror(errno));
  } catch (const Error&) {
    unlink(unfinished.c_str());
    throw;
  }
  File::open(std::filesystem::absolute(path).parent_path()).sync();
}

}  // namespace shardgrad::detail
