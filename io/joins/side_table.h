#pragma once

#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// Texts in named columns, by a key. It is one run of bytes, which is also how it is stored: each text
/// follows its length of four bytes, and they are the number of columns, the key's name, the columns' names,
/// and then for each row its key and cells.
class SideTable {
 public:
  /// Local. The key is the column of that name, or else the first. Throws for a bad row or a repeated key.
  static SideTable read(const Source& rows, const std::string& key);
  explicit SideTable(std::string bytes);

  /// These columns, from the rows of `tables`. Of two rows with one key, the earlier table's counts.
  struct Selection {
    const SideTable* table;
    std::vector<int> columns;  ///< in that table, or -1 for empty cells
  };
  static SideTable of(const std::string& key, const std::vector<std::string>& columns,
                      std::span<const Selection> tables);

  const std::string& key() const { return key_; }
  const std::vector<std::string>& columns() const { return columns_; }
  const std::string& bytes() const { return bytes_; }
  Index size() const { return keys_.size(); }

  /// Of its rows, in any order.
  std::uint64_t fingerprint() const { return fingerprint_; }

  /// Gives `cells` a text for each column. They are empty, and the result false, for a key without a row.
  bool find(const Cell& key, std::vector<std::string_view>& cells) const;

  std::string origin;             ///< for messages: the file and its column of keys
  std::vector<bool> is_category;  ///< by column, of a frame that has just been read

 private:
  std::string bytes_, key_;
  std::vector<std::string> columns_;
  std::uint64_t fingerprint_ = 0;
  Deduplicator keys_;
  std::vector<std::size_t> starts_;  // of the rows, in the order of their keys' numbers
};

}  // namespace shardgrad::detail
