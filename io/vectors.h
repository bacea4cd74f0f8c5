#pragma once

// Pretrained vectors: GloVe text, word2vec text and binary, fastText .vec, .npy and HDF5, told apart by their
// contents. All but HDF5 may be in gzip or zstd. Files of any size are read through a small buffer.

#include <functional>
#include <string>

#include "shardgrad/core/initializer.h"
#include "shardgrad/dist/communicator.h"
#include "shardgrad/dist/variable.h"

namespace shardgrad {

struct VectorOptions {
  /// For a bare matrix: a file with one token a line, or a .npy of integer keys.
  std::string tokens;
  /// For an HDF5 file with more than one matrix.
  std::string dataset;
  /// For a dynamic variable: the key of a token. Without it tokens must be integers, and a bare matrix
  /// without tokens is keyed by row number.
  std::function<Index(std::string_view token)> key;
};

/// A collective that loads a fixed variable by row, or upserts into a dynamic one, where a token's last
/// vector wins. Each rank keeps only its own rows. Returns the number of vectors taken.
///
/// A wrong width, or a row count other than a fixed variable's, is an error. One that shows only midway
/// leaves the earlier rows loaded.
Index load_vectors(const AnyVariable& variable, const std::string& path, const VectorOptions& options = {});

/// A collective: the number of values in each vector of a file.
Index vector_width(const std::string& path, const VectorOptions& options = {},
                   const Communicator& communicator = {});

namespace init {

/// Reads each shard of a fixed variable from a .npy or HDF5 matrix of its shape.
Initializer from_file(const std::string& path, const std::string& dataset = "");

}  // namespace init
}  // namespace shardgrad
