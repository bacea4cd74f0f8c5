#pragma once

#include "shardgrad/io/joins/side_table.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::detail {

using SharedTables = std::vector<std::shared_ptr<const SideTable>>;

using PartRenaming = std::function<void(Part&)>;

/// Rows with the cells of side tables after their own. A column that a part has already is not added.
class JoinedSource final : public Source {
 public:
  /// Local. A schema, if there is one yet, names the cells of parts without a header. Throws if a part lacks
  /// a key.
  JoinedSource(std::shared_ptr<const Source> rows, SharedTables tables, const DataSchema* schema,
               const PartRenaming& rename);

  Index size() const override { return rows_->size(); }
  const std::vector<Part>& parts() const override { return parts_; }
  std::map<std::string, std::uint64_t> column_fingerprints() const override;
  Index grain() const override { return rows_->grain(); }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override {
    rows_->read(ranges, buffer);
  }
  void confirm_reads() const override { rows_->confirm_reads(); }
  void read_ahead(RowRange range) const override { rows_->read_ahead(range); }
  Cells cells(const Row& row) const override;
  std::string place_of(const Row& row) const override { return rows_->place_of(row); }

  /// Of a large sample of the rows that the table adds to.
  struct Coverage {
    Index rows = 0, missing = 0;
    std::string missing_key;  ///< the first
  };
  Coverage coverage_of(const SideTable& table) const;

 private:
  struct Link {
    const SideTable* table;
    int key_cell;              // which an earlier table may have added
    std::vector<int> columns;  // the table's that are added
  };
  void add_link(const SideTable& table, Part& part, std::vector<Link>& links) const;

  std::shared_ptr<const Source> rows_;
  SharedTables tables_;
  std::vector<Part> parts_;
  std::vector<std::vector<Link>> links_;  // by part
};

}  // namespace shardgrad::detail
