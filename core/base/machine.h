#pragma once

// What the machine, the control group and the process's limits allow.

#include <filesystem>
#include <optional>
#include <string>

#include "shardgrad/core/dtype.h"

namespace shardgrad::detail {

struct MemoryLimit {
  double bytes;
  double in_use;       ///< by this process, as that limit counts it
  std::string origin;  ///< as in "the control group's limit"
};

/// The least of this process's own limits, and of the machine's and the control group's over the `processes`
/// that share them. Tests pass another `root` for /proc and /sys.
MemoryLimit memory_limit(int processes, const std::filesystem::path& root = "/");

/// The cores that the control group's quota pays for, if it has one.
std::optional<double> quota_cores(const std::filesystem::path& root = "/");

Index resident_bytes();

/// Throws an `InputError` unless `folder` can be written to and has `bytes` free for `purpose`.
void require_free_space(const std::filesystem::path& folder, double bytes, std::string_view purpose,
                        std::string_view remedy);

}  // namespace shardgrad::detail
