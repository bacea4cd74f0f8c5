#pragma once

#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// The few rows of a request. A value is a text or a list of texts, and means what it would in a CSV file.
class RequestRows {
 public:
  /// Made by `text` or `end_list`, and good for any cells of these rows or of their copies.
  struct Value {
    std::size_t begin, end;

    bool is_empty() const { return end == begin + 1; }
  };
  struct Column {
    std::string name;
    std::vector<Value> values;  ///< for each row, or one that `is_shared` by all
    bool is_shared = false;
  };

  Value text(std::string_view text);
  void begin_list();
  void add_item(std::string_view text);
  Value end_list() const { return {list_start_, used_}; }

  void add_shared(std::string name, Value value) { columns.push_back({std::move(name), {value}, true}); }
  /// As its rows are read, with the shared values in each.
  Index bytes() const;

  Index size = 0;
  std::vector<Column> columns;
  std::optional<Index> most_list_entries;  ///< as in `Part`
  /// For messages; by default as in "row 1".
  std::function<std::string(Index row)> place_of;

 private:
  friend class RequestSource;

  char* extend(std::size_t bytes);
  // Returns its length once it is tidied.
  std::size_t add_text(std::size_t head_bytes, std::string_view text);

  std::vector<char> bytes_;  // the cells of row_packer.h
  std::size_t used_ = 0, list_start_ = 0;
};

/// Shows rows that stay their caller's. They can be swapped for others, so that one encoder serves many
/// requests.
class RequestSource final : public Source {
 public:
  RequestSource(const RequestRows& rows, std::string name);
  /// False, and without effect, unless they have the same columns in the same form.
  bool show(const RequestRows& rows);

  Index size() const override { return rows_->size; }
  const std::vector<Part>& parts() const override { return parts_; }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override { list_rows(ranges, buffer); }
  Cells cells(const Row& row) const override;
  std::string place_of(const Row& row) const override;

 private:
  static Part part_of(const RequestRows& rows);

  std::vector<Part> parts_;
  const RequestRows* rows_;
};

}  // namespace shardgrad::detail
