#pragma once

#include "shardgrad/io/output/output_file.h"
#include "shardgrad/io/sources/packed/parquet.h"

namespace shardgrad::detail {

enum class TableFormat : std::uint8_t {
  csv,
  words,  ///< cells between spaces and never in quotes, under a header of the counts, as word2vec has them
  parquet,
  npy,  ///< only the numbers; the texts go to a file beside it
};

/// By the ending of its name.
TableFormat format_of(const std::string& path, TableFormat otherwise);

/// A row is some texts, followed by some numbers.
struct TableColumns {
  std::vector<ParquetWriter::Copied> texts;
  std::vector<std::string> numbers;
  std::optional<Index> rows;  ///< which a header of `words` or `npy` needs
  bool has_header = true;     ///< for the formats in which it may be left out
  Index last_texts = 0;       ///< so many of the texts stand after the numbers, in CSV and Parquet
};

/// Names for the columns of vectors.
std::vector<std::string> numbered_columns(Index count);

/// Writes a program's results. Each rank formats its own rows, and rank 0 writes them all, in rank order. The
/// file appears only once it is whole.
class TableWriter {
 public:
  /// A collective. The texts of `npy` go to the path with `names_ending`: ".csv", or else as `words`.
  TableWriter(const std::string& path, TableFormat format, const Communicator& world,
              const std::string& names_ending = "");

  /// A collective.
  void start(const TableColumns& columns);

  // Both are local. A writer of one rank flushes by itself.
  void add(const std::vector<std::string_view>& texts, std::span<const float> numbers);
  /// For texts that are cells of CSV already, each followed by a comma. CSV keeps their bytes, but for
  /// formulas.
  void add_csv(const std::string& cells, std::span<const float> numbers);

  // Both are collectives.
  void flush();
  void finish();

 private:
  std::vector<std::string> texts_in(const std::string& cells) const;
  // A cell of CSV that a spreadsheet shows and does not run.
  std::string inert_cell(std::string_view text);
  void append(std::string_view cell);
  void end_row(std::span<const float> numbers, std::span<const std::string_view> last_texts = {});

  TableFormat format_;
  Communicator world_;
  Index text_columns_ = 0, last_texts_ = 0, formulas_ = 0;
  std::optional<OutputFile> file_;
  std::unique_ptr<ParquetWriter> parquet_;
  std::unique_ptr<TableWriter> names_;

  // The rows that wait: as the file's bytes or, for Parquet, as cells.
  std::vector<char> bytes_;
  std::vector<std::string> texts_;
  std::vector<float> numbers_;
};

}  // namespace shardgrad::detail
