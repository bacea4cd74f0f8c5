#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// The files that some paths, folders and shell patterns stand for; those of one folder or pattern in natural
/// order.
std::vector<std::string> expand_paths(const std::vector<std::string>& patterns);

enum class Content : std::uint8_t { text, any };

/// A collective that opens files for reading at any offset. Those in gzip or zstd are first unpacked to
/// scratch, once for each node. So is text in UTF-16 or with bare carriage returns, which becomes UTF-8 with
/// line feeds.
std::vector<File> open_decoded(const Communicator& communicator, const std::vector<std::string>& paths,
                               Content content);

}  // namespace shardgrad::detail
