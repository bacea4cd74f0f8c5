#pragma once

// Parquet, through Apache Arrow's library. In a build without it, these say how to get one.

#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// A collective. The ranks and threads of each node decode the columns in use once, into scratch files of
/// packed rows: a row group can only be read from its start, while samples and shuffling jump about.
std::shared_ptr<const Source> open_parquet(const Communicator& world, const std::vector<std::string>& paths,
                                           const ReadHints& hints);

/// Writes columns that are copied from the input, followed by columns of floats.
class ParquetWriter {
 public:
  struct Copied {
    std::string name;
    std::string arrow_format;  ///< the type that its texts are given back; empty for text
    bool is_hex = false;       ///< whether its texts are the bytes in hexadecimal
  };

  virtual ~ParquetWriter() = default;
  /// `texts` and `floats` come row by row. An empty text is a null.
  virtual void write(std::span<const std::string> texts, std::span<const float> floats) = 0;
  virtual void finish() = 0;
};

/// The `last_texts` of the copied columns stand after the floats. `sink` gets the file's bytes.
std::unique_ptr<ParquetWriter> make_parquet_writer(const std::vector<ParquetWriter::Copied>& copied,
                                                   const std::vector<std::string>& float_names,
                                                   Index last_texts,
                                                   std::function<void(std::string_view)> sink);

}  // namespace shardgrad::detail
