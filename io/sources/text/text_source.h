#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "shardgrad/io/sources/text/text_index.h"

namespace shardgrad::detail {

/// Some text files as one list of rows. Each file that is not empty is a part.
class TextSource final : public Source {
 public:
  /// A collective that detects each file's layout and indexes them all.
  TextSource(const Communicator& communicator, const std::vector<std::string>& paths, ReadHints hints);

  Index size() const override { return index_.records; }
  const std::vector<Part>& parts() const override { return parts_; }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override;
  void confirm_reads() const override;
  void read_ahead(RowRange range) const override;
  Cells cells(const Row& row) const override { return cells_of(row.view(), files_[row.part].layout); }
  std::string place_of(const Row& row) const override;

 private:
  // Bytes of one file.
  struct Extent {
    std::uint32_t file;
    Index begin, end;
  };

  // The stamp with which a file's contents were last found to be as at the start.
  struct Verified {
    File::Stamp stamp;
    std::chrono::steady_clock::time_point next_scan;  // of a file that only seems to have grown
    bool is_put_off = false;
  };

  void require_unchanged(std::uint32_t file) const;
  void scan_again(std::uint32_t file, Verified& verified) const;
  // The bytes that hold the range, from the indexed record at or before its first.
  std::vector<Extent> extents_of(RowRange range) const;
  // Returns the end of the bytes that it used.
  char* read_range(RowRange range, char* bytes, std::vector<Row>& rows) const;

  std::vector<TextFile> files_;
  std::vector<Part> parts_;
  TextIndex index_;
  mutable std::mutex verifying_;
  mutable std::map<std::uint32_t, Verified> verified_;  // only files whose stamp has changed
};

}  // namespace shardgrad::detail
