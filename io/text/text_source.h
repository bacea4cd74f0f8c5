#pragma once

#include <span>
#include <string>
#include <vector>

#include "shardgrad/dist/communicator.h"
#include "shardgrad/io/text/layout.h"

namespace shardgrad::detail {

struct SourceFile {
  std::string path;
  File file;
  Layout layout;
  Index size = 0;
  Index start = 0;                ///< of its bytes, were all files laid end to end
  std::uint64_t fingerprint = 0;  ///< of its contents, if asked for
};

struct Record {
  const char* text;  ///< padded
  std::uint32_t size;
  std::uint32_t file;
  Index number;  ///< over all files
  Index offset;  ///< in its file

  std::string_view view() const { return {text, size}; }
};

/// A run of record numbers.
struct RecordRange {
  Index begin;
  Index end;
};

/// Records and the memory that holds them. Reusing one avoids allocation.
struct RecordBuffer {
  std::vector<Record> records;
  std::vector<char> text;
};

/// Some files as one list of records, any of which can be read by number. Threads may read together.
class Dataset {
 public:
  /// A collective, in which the ranks share one pass over the data to index it.
  Dataset(const Communicator& communicator, const std::vector<std::string>& patterns, LayoutHints hints,
          bool fingerprints = false);

  Index size() const { return size_; }
  /// Reading is cheapest in runs that start at a multiple of this, which depends only on `size()`.
  Index stride() const { return stride_; }
  /// Those that are not empty.
  const std::vector<SourceFile>& files() const { return files_; }

  /// Replaces the buffer's contents with the records of `ranges`, in that order.
  void read(std::span<const RecordRange> ranges, RecordBuffer& buffer) const;
  /// Has the kernel fetch them in the background.
  void read_ahead(RecordRange range) const;

  /// As in "clicks.csv, line 12".
  std::string place_of(const Record& record) const;

 private:
  struct Extent {
    std::uint32_t file;
    Index begin, end;
  };

  void build_index(const Communicator& communicator, bool fingerprints, bool refuses_misquotes);
  void add_extents(RecordRange range, std::vector<Extent>& extents) const;

  std::vector<SourceFile> files_;
  Index size_ = 0;
  Index stride_ = 16;
  std::vector<Index> starts_;  // of every stride-th record, and the end
};

}  // namespace shardgrad::detail
