#pragma once

#include <fstream>

#include "shardgrad/io/sources/text/text_source.h"
#include "support/harness.h"

namespace shardgrad::test {

/// A collective that writes each text to a file and opens them as one source, which outlives their names.
inline detail::TextSource source_of(const std::vector<std::string>& texts,
                                    const detail::ReadHints& hints = {}) {
  const Scratch folder;
  for (std::size_t i = 0; world().rank() == 0 && i < texts.size(); ++i)
    std::ofstream(folder / ("part-" + std::to_string(i)), std::ios::binary) << texts[i];
  world().barrier();
  return {world(), detail::expand_paths({folder / "part-*"}), hints};
}

inline detail::RowBuffer rows_of(const detail::Source& data, detail::RowRange range) {
  detail::RowBuffer buffer;
  data.read({&range, 1}, buffer);
  return buffer;
}

}  // namespace shardgrad::test
