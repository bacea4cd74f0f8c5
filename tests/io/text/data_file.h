#pragma once

#include <fstream>

#include "shardgrad/io/text/text_source.h"
#include "support/harness.h"

namespace shardgrad::test {

/// A collective that writes each text to a file and opens them as one data set, which outlives their names.
inline detail::Dataset dataset_of(const std::vector<std::string>& texts,
                                  const detail::LayoutHints& hints = {}) {
  const Scratch folder;
  for (std::size_t i = 0; world().rank() == 0 && i < texts.size(); ++i)
    std::ofstream(folder / ("part-" + std::to_string(i)), std::ios::binary) << texts[i];
  world().barrier();
  return {world(), {folder / "part-*"}, hints};
}

inline detail::RecordBuffer records_of(const detail::Dataset& data, detail::RecordRange range) {
  detail::RecordBuffer buffer;
  data.read({&range, 1}, buffer);
  return buffer;
}

}  // namespace shardgrad::test
