#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "shardgrad/dist/communicator.h"
#include "shardgrad/io/files/input_file.h"

namespace shardgrad::detail {

/// A collective that gives a scratch file for each rank of `node`, which all of them have open. The names are
/// gone before anything is written.
std::vector<File> shared_scratch_files(const Communicator& world, const Communicator& node);

enum class Content : std::uint8_t { text, any };

/// A collective that opens files for reading at any offset. Those in gzip or zstd are first unpacked to
/// scratch, once for each node. So is text that has UTF-16's byte-order mark or whose lines end in carriage
/// returns, which becomes UTF-8 with line feeds.
std::vector<InputFile> open_decoded(const Communicator& communicator, const std::vector<std::string>& paths,
                                    Content content);

}  // namespace shardgrad::detail
