#pragma once

#include "shardgrad/io/sources/packed/row_packer.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// What is known of a column whose cells are packed.
struct ColumnType {
  bool has_lists = false;
  bool has_floats = false;  ///< also within lists
  bool has_times = false;
  bool is_category = false;
  std::string unreadable;    ///< as in "maps"; empty if it can be read
  std::string arrow_format;  ///< empty if it has none
};

/// Columns match in any case, but a frame's may differ in nothing else, as `get_dummies` makes them. Each
/// such name gets a # and the places of its capitals. Throws for two that are the very same.
void tell_names_apart(std::vector<std::string>& names, const std::string& table);

/// Gives a part one more cell.
void add_column(Part& part, std::string name, const ColumnType& type);

/// Rows that `RowPacker` wrote.
class PackedSource final : public Source {
 public:
  struct Contents {
    std::vector<Part> parts;
    std::vector<Index> part_starts;  ///< the first row of each, and then the number of rows
    std::vector<PackedRun> runs;     ///< in order
    std::vector<File> stores;
    std::map<std::string, std::uint64_t> column_fingerprints;
  };

  explicit PackedSource(Contents contents) : all_(std::move(contents)) {}

  Index size() const override { return all_.part_starts.back(); }
  const std::vector<Part>& parts() const override { return all_.parts; }
  std::map<std::string, std::uint64_t> column_fingerprints() const override {
    return all_.column_fingerprints;
  }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override;
  void read_ahead(RowRange range) const override;
  Cells cells(const Row& row) const override {
    return unpack_row(row.view(), all_.parts[row.part].packed_width);
  }
  std::string place_of(const Row& row) const override;

 private:
  // The runs that hold the range, with neighbours in a file joined. None spans two parts.
  std::vector<PackedRun> runs_of(RowRange range) const;
  std::uint32_t part_of(Index row) const;

  Contents all_;
};

/// Packs a table into memory. `fill` adds the rows, and returns the part that describes them. A part
/// without a fingerprint gets that of the packed bytes.
Dataset pack_table(const std::function<Part(RowPacker&)>& fill);

}  // namespace shardgrad::detail
