// Pretrained vectors: GloVe and word2vec text, word2vec binary, and .npy with its header.

#include <cmath>

#include "fuzzing.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::detail {

void fuzz(std::string_view bytes) {
  const std::string& path = as_file(bytes);
  const File file = File::open(path);
  // HDF5 files are left to their own library.
  if (bytes.starts_with("\x93NUMPY")) {
    const std::unique_ptr<Matrix> matrix = open_matrix(file, path, "");
    require(matrix->shape().size() <= std::ssize(bytes), "a matrix is no larger than its file");
    if (matrix->shape().size() == 0) return;
    Tensor values = Tensor::empty(matrix->shape(), DType::float64);
    return matrix->read(0, values);
  }
  const TokenVectors vectors(file, path);
  std::vector<double> row(vectors.width());
  Index count = 0;
  vectors.read([&](std::string_view) {
    ++count;
    return row.data();
  });
  require(std::ranges::all_of(row, [](double x) { return std::isfinite(x); }), "vectors are finite");
  require(vectors.count().value_or(count) == count, "the header's count holds");
}

}  // namespace shardgrad::detail
