#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "shardgrad/core/base/file.h"

namespace shardgrad::detail {

/// Keeps a second run out of a folder, for as long as it and its process live.
///
/// On one host, `flock` on the folder's .lock says all. Between hosts it cannot be trusted: NFS keeps the
/// lock of a lost client, and Lustre may lock each host by itself or have no locks. So the holder also writes
/// its host and a count into the file every second. A count that stands still for ten seconds is that of a
/// dead holder.
class FolderLock {
 public:
  /// Makes the folder if need be. Throws if a live process holds it.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Throws if another run has taken the folder, as it may while this one is suspended.
  void require_held() const;

 private:
  void wait_for_folder();
  void beat();

  std::filesystem::path path_;
  std::string identity_;
  File file_;
  Index beats_ = 0;

  std::mutex mutex_;
  std::condition_variable_any ending_;
  std::jthread heart_;
};

std::string host_name();

}  // namespace shardgrad::detail
