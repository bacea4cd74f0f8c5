// Loaded into a program through LD_PRELOAD, to stand for a disk that fails or a file system that lacks
// something.
//
//   DISK_FOLDER    only operations on paths below this count
//   DISK_FAIL_AT   the number, from 0, of the first write, sync, rename, remove or mkdir that fails
//   DISK_FAILURES  how many fail from there on; 1 by default
//   DISK_LOG       a file that gets the name of each one that fails
//   DISK_LOCKS     "none" for no flock at all, or "local" for locks that no other process sees
//   DISK_NO_SWAP   if set, two folders cannot be exchanged, as on NFS
//   DISK_FREE      the bytes that every file system says are free
#include <dlfcn.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

namespace fs = std::filesystem;

long number_in(const char* variable, long otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::atol(text);
}

fs::path path_of(int descriptor) {
  std::error_code unknown;
  return fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), unknown);
}

bool fails(const char* operation, const fs::path& path) {
  static std::atomic<long> count = 0;
  const char* folder = std::getenv("DISK_FOLDER");
  if (folder == nullptr || !path.string().starts_with(folder)) return false;
  const long since_first = count++ - number_in("DISK_FAIL_AT", 1L << 60);
  if (since_first < 0 || since_first >= number_in("DISK_FAILURES", 1)) return false;
  if (const char* log = std::getenv("DISK_LOG")) std::ofstream(log, std::ios::app) << operation << "\n";
  errno = EIO;
  return true;
}

template <class Result, class... Args>
Result real(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
}

}  // namespace

// Under other names in C++, so that they need not match the declarations in the C library's headers.
ssize_t disk_pwrite(int file, const void* data, size_t size, off_t offset) asm("pwrite");
ssize_t disk_pwrite64(int file, const void* data, size_t size, off_t offset) asm("pwrite64");
int disk_fsync(int file) asm("fsync");
int disk_ftruncate(int file, off_t size) asm("ftruncate");
int disk_mkdir(const char* path, mode_t mode) asm("mkdir");
int disk_rename(const char* from, const char* to) asm("rename");
int disk_renameat2(int from_folder, const char* from, int to_folder, const char* to,
                   unsigned flags) asm("renameat2");
int disk_remove(const char* path) asm("remove");
int disk_unlinkat(int folder, const char* name, int flags) asm("unlinkat");
int disk_flock(int file, int operation) asm("flock");
int disk_statvfs(const char* path, struct statvfs* space) asm("statvfs");
int disk_statvfs64(const char* path, struct statvfs* space) asm("statvfs64");

ssize_t disk_pwrite(int file, const void* data, size_t size, off_t offset) {
  return fails("write", path_of(file)) ? -1 : real<ssize_t>("pwrite", file, data, size, offset);
}

ssize_t disk_pwrite64(int file, const void* data, size_t size, off_t offset) {
  return disk_pwrite(file, data, size, offset);
}

int disk_fsync(int file) { return fails("sync", path_of(file)) ? -1 : real<int>("fsync", file); }

int disk_ftruncate(int file, off_t size) {
  return fails("truncate", path_of(file)) ? -1 : real<int>("ftruncate", file, size);
}

int disk_mkdir(const char* path, mode_t mode) {
  return fails("mkdir", path) ? -1 : real<int>("mkdir", path, mode);
}

int disk_rename(const char* from, const char* to) {
  return fails("rename", from) ? -1 : real<int>("rename", from, to);
}

int disk_renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  if (std::getenv("DISK_NO_SWAP") != nullptr) {
    errno = EINVAL;
    return -1;
  }
  return fails("rename", from) ? -1 : real<int>("renameat2", from_folder, from, to_folder, to, flags);
}

int disk_remove(const char* path) { return fails("remove", path) ? -1 : real<int>("remove", path); }

int disk_unlinkat(int folder, const char* name, int flags) {
  return fails("remove", path_of(folder) / name) ? -1 : real<int>("unlinkat", folder, name, flags);
}

int disk_flock(int file, int operation) {
  const char* locks = std::getenv("DISK_LOCKS");
  if (locks == nullptr) return real<int>("flock", file, operation);
  errno = ENOSYS;
  return std::string(locks) == "local" ? 0 : -1;
}

int disk_statvfs(const char* path, struct statvfs* space) {
  const int result = real<int>("statvfs", path, space);
  if (const long bytes = number_in("DISK_FREE", -1); result == 0 && bytes >= 0)
    space->f_bfree = space->f_bavail = bytes / space->f_frsize;
  return result;
}

int disk_statvfs64(const char* path, struct statvfs* space) { return disk_statvfs(path, space); }
