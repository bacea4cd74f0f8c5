#pragma once

#include "shardgrad/io/files/decode.h"
#include "shardgrad/io/sources/text/layout.h"

namespace shardgrad::detail {

struct TextFile {
  InputFile input;
  Layout layout;
  Index start = 0;  ///< of its bytes, were all files laid end to end
};

/// Where the records of some files start.
struct TextIndex {
  Index records = 0;
  Index stride = usual_grain(0);
  std::vector<Index> starts;                ///< of every stride-th record, and the end
  std::vector<std::uint64_t> fingerprints;  ///< by file
};

/// A collective, in which the ranks share one pass over the files.
TextIndex index_text(const Communicator& communicator, const std::vector<TextFile>& files,
                     const ReadHints& hints);

/// What `index_text` would now find, from one thread.
std::uint64_t fingerprint_of(const TextFile& file);

}  // namespace shardgrad::detail
