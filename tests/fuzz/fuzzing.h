#pragma once

// Each target defines `fuzz`. It may end in an InputError; any other exception, or a crash, is a finding.

#include <sys/mman.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/log.h"

namespace shardgrad::detail {

void fuzz(std::string_view bytes);

inline void require(bool holds, std::string_view promise) {
  if (!holds) fail("broken promise: {}", promise);
}

/// The path of a file in memory that holds `bytes` until the next call.
inline const std::string& as_file(std::string_view bytes) {
  static const std::string path = fmt::format("/proc/self/fd/{}", memfd_create("input", 0));
  static const File file = File::open_writable(path);
  file.truncate(0);
  file.write(0, bytes);
  return path;
}

}  // namespace shardgrad::detail

// NOLINTNEXTLINE(misc-definitions-in-headers): each target is a program of its own
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shardgrad::set_warning_handler([](std::string_view) {});
  try {
    shardgrad::detail::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const shardgrad::InputError&) {
    return 0;
  }
  return 0;
}
