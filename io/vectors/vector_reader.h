#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

/// A bare matrix, any rows of which can be read. For one thread at a time.
class Matrix {
 public:
  virtual ~Matrix() = default;
  virtual const Shape& shape() const = 0;
  /// Rows from `first` on, in the type of `out`, as many as it holds.
  virtual void read(Index first, Tensor& out) const = 0;
};

/// Null unless the file is a .npy or HDF5 one. The file must outlive the matrix.
std::unique_ptr<Matrix> open_matrix(const File& file, const std::string& path, const std::string& dataset);

/// The start of a .npy file of float32 in that shape.
std::string npy_header(const Shape& shape);

/// Tokens with their vectors, in GloVe's or word2vec's text or in word2vec's binary form.
class TokenVectors {
 public:
  /// The file must outlive the reader.
  TokenVectors(const File& file, std::string path);

  Index width() const { return width_; }
  /// As the header gives it, if there is one.
  std::optional<Index> count() const { return count_; }

  /// Calls `place` with each token in order, and parses the vector to where that points, unless it is null.
  void read(const std::function<double*(std::string_view token)>& place) const;

 private:
  void read_text(const std::function<double*(std::string_view)>& place, Index& seen) const;
  void read_binary(const std::function<double*(std::string_view)>& place, Index& seen) const;

  const File* file_;
  std::string path_;
  Index start_ = 0;
  Index width_ = 0;
  std::optional<Index> count_;
  bool binary_ = false;
};

/// Whether the start of a file holds bytes that text does not.
bool has_control_bytes(const File& file);

/// Calls `visit` with each line of a file, without its line end, and its offset.
void for_each_line(const File& file, const std::string& path, Index start,
                   const std::function<bool(std::string_view, Index)>& visit);

}  // namespace shardgrad::detail
