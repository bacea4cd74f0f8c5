#pragma once

#include "shardgrad/io/checkpoint/manifest.h"

namespace shardgrad::detail {

/// What a later checkpoint of the same store must know of an earlier one, to take over its files.
struct EarlierSave {
  std::filesystem::path folder;
  Index store = 0;                                                    ///< its number
  std::uint32_t revision = 0;                                         ///< the first whose changes it lacks
  Manifest manifest;                                                  ///< with parts only on rank 0
  std::map<std::string, std::filesystem::file_time_type> written_at;  ///< of each part, by its file
};

/// A checkpoint on its way to disk. Making one is a collective that copies the store into the kernel's cache
/// of a hidden folder's files. That takes no memory of ours, and the store may then change.
///
/// Every rank must `sync`, and then rank 0 `commit`. These are local, and any thread may call them.
class PendingSave {
 public:
  /// If few rows have changed since `earlier`, it links to that one's files and writes only those rows.
  PendingSave(const VariableStore& store, const std::filesystem::path& folder, const SaveOptions& options,
              bool is_awaited, const EarlierSave* earlier = nullptr);

  void sync() const;
  void commit();
  /// After a failure.
  void abandon() const;

  bool is_increment() const { return is_increment_; }
  const EarlierSave& saved() const { return saved_; }

 private:
  EarlierSave saved_;
  bool leads_, is_increment_ = false;
  std::filesystem::path unfinished_;
  std::vector<File> files_;
};

}  // namespace shardgrad::detail
