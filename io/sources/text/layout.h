#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardgrad/io/files/paths.h"
#include "shardgrad/io/sources/source.h"
#include "shardgrad/io/sources/text/records.h"

namespace shardgrad::detail {

/// How one file is written.
struct Layout {
  FileFormat format = FileFormat::csv;
  Dialect dialect;
  Index data_offset = 0;           ///< past a byte-order mark, titles and the header
  Index width = 0;                 ///< cells in a row; 0 for a sparse or an empty file
  std::vector<std::string> names;  ///< from the header, if there is one
  bool has_label_weights = false;
  std::vector<FolderColumn> folder_cells;  ///< which follow each row's own
};

/// Decides from the first records. Throws for a file that fits no format, and names one that is known but not
/// read.
Layout detect_layout(const File& file, const std::string& path, ReadHints hints);

/// Whether a file that starts with `head` is Parquet.
bool is_parquet(const std::string& path, std::string_view head);

/// Cuts a padded record of such a file. Valid until the next call on this thread.
Cells cells_of(std::string_view record, const Layout& layout);

}  // namespace shardgrad::detail
