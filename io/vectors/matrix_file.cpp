#include <Eigen/Core>
#include <cstring>

#include "shardgrad/core/error.h"
#include "shardgrad/io/files/hdf5.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::detail {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// What follows `'key':` in the Python dictionary that heads a .npy file, from `open` up to `close`.
std::string_view header_value(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t name = header.find(key);
  const std::size_t colon = name == std::string_view::npos ? name : header.find(':', name);
  const std::size_t start = colon == std::string_view::npos ? colon : header.find(open, colon);
  return start == std::string_view::npos
             ? std::string_view()
             : header.substr(start + 1, header.find(close, start + 1) - start - 1);
}

class NpyMatrix final : public Matrix {
 public:
  NpyMatrix(const File& file, const std::string& path) : file_(&file), path_(path) {
    const std::string prefix = file.read_text(0, 12);
    if (prefix.size() < 12) fail<InputError>("{} is cut short: it has only {} bytes", path, prefix.size());
    const Index length_bytes = prefix[6] == 1 ? 2 : 4;
    std::uint32_t length = 0;
    std::memcpy(&length, prefix.data() + 8, length_bytes);
    start_ = 8 + length_bytes + length;
    std::string header = file.read_text(8 + length_bytes, std::min<Index>(length, 1 << 16));
    // Python reads the dictionary with either kind of quote, and with any spacing.
    std::ranges::replace(header, '"', '\'');
    std::erase_if(header, [](char c) { return is_space(c) || c == '\n'; });

    const std::string_view type = header_value(header, "descr", '\'', '\'');
    kind_ = type.size() == 3 ? type.substr(1) : "";
    if (kind_ != "f2" && kind_ != "f4" && kind_ != "f8" && kind_ != "i4" && kind_ != "i8") {
      fail<InputError>("{} holds values of type {}; save it as float16, float32, float64, int32 or int64",
                       path, quote(type));
    }
    big_endian_ = type[0] == '>';
    by_column_ = header_value(header, "fortran_order", ':', ',').starts_with("True");
    read_shape(header_value(header, "shape", '(', ')'), path);
  }

  const Shape& shape() const override { return shape_; }

  void read(Index first, Tensor& out) const override {
    const Index width = shape_.from(1).size(), rows = out.shape()[0], element = kind_[1] - '0';
    const DType stored = kind_[0] == 'i' ? (element == 4 ? DType::int32 : DType::int64)
                         : element == 8  ? DType::float64
                                         : DType::float32;
    Tensor values = stored == out.dtype() ? out : Tensor::empty(out.shape(), stored);
    std::byte* bytes = values.bytes();
    if (!by_column_) file_->read(start_ + first * width * element, bytes, rows * width * element);
    for (Index column = 0; by_column_ && column < width; ++column) {
      std::vector<std::byte> run(rows * element);
      file_->read(start_ + (column * shape_[0] + first) * element, run.data(), std::ssize(run));
      for (Index row = 0; row < rows; ++row)
        std::memcpy(bytes + (row * width + column) * element, run.data() + row * element, element);
    }
    for (Index i = 0; big_endian_ && i < values.size(); ++i)
      std::reverse(bytes + i * element, bytes + (i + 1) * element);
    for (Index i = values.size() - 1; element == 2 && i >= 0; --i) {
      std::uint16_t half = 0;
      std::memcpy(&half, bytes + 2 * i, sizeof half);
      values.data<float>()[i] = Eigen::numext::bit_cast<Eigen::half>(half);
    }
    if (stored == out.dtype()) return;
    std::memcpy(out.bytes(), values.cast(out.dtype()).bytes(), out.byte_size());
    if (!is_floating(out.dtype()) && !std::ranges::equal(out.cast(DType::float64).to_vector<double>(),
                                                         values.cast(DType::float64).to_vector<double>()))
      fail<InputError>("{}: a value in rows {} to {} does not fit {}", path_, first, first + rows - 1,
                       to_string(out.dtype()));
  }

 private:
  void read_shape(std::string_view text, const std::string& path) {
    std::vector<Index> extents;
    double bytes = kind_[1] - '0';
    for (std::string extent : split(text, ',')) {
      if (extent.ends_with('L')) extent.pop_back();  // Python 2's long
      if (extent.empty()) continue;
      if (!all_digits(extent) || extent.size() > 15)
        fail<InputError>("{} has a damaged header: its shape is {}", path, quote(text));
      bytes *= static_cast<double>(std::max<Index>(1, extents.emplace_back(std::stoll(extent))));
    }
    if (extents.empty() || std::ssize(extents) > (by_column_ ? 2 : Shape::kMaxRank) || bytes > 0x1p60) {
      fail<InputError>("{} has shape ({}), which is not a matrix of vectors", path, text);
    }
    shape_ = Shape(extents);
    if (const Index needed = start_ + shape_.size() * (kind_[1] - '0'); file_->size() < needed) {
      fail<InputError>("{} is cut short: shape {} needs {} bytes, but it has {}", path, to_string(shape_),
                       needed, file_->size());
    }
  }

  const File* file_;
  std::string path_;
  Index start_ = 0;
  std::string kind_;
  bool big_endian_ = false, by_column_ = false;
  Shape shape_;
};

// HDF5's failures are plain errors, but here the file is the user's.
template <class Work>
auto blaming_input(Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

class Hdf5Matrix final : public Matrix {
 public:
  Hdf5Matrix(const std::string& path, const std::string& dataset)
      : file_(Hdf5File::open(path)),
        data_(file_.open_dataset(choose(path, dataset))),
        shape_(file_.shape_of(data_)) {}

  const Shape& shape() const override { return shape_; }
  void read(Index first, Tensor& out) const override {
    blaming_input([&] { file_.read_rows(data_, first, out); });
  }

 private:
  std::string choose(const std::string& path, const std::string& dataset) const {
    const std::vector<std::string> matrices = file_.matrices(dataset.empty() ? 2 : 1);
    if (matrices.empty()) fail("{} holds no matrix of numbers", path);
    if (dataset.empty() && matrices.size() == 1) return matrices.front();
    std::string name = dataset.starts_with('/') ? dataset : "/" + dataset, names;
    if (std::ranges::count(matrices, name) > 0) return name;
    for (const std::string& each : matrices) names += " " + each;
    fail("{} has {}; name the data set of the vectors, one of:{}", path,
         dataset.empty() ? "several matrices" : "no matrix " + name, names);
  }

  Hdf5File file_;
  Hdf5Id data_;
  Shape shape_;
};

}  // namespace

std::unique_ptr<Matrix> open_matrix(const File& file, const std::string& path, const std::string& dataset) {
  if (file.read_text(0, std::ssize(kNpyMagic)) == kNpyMagic) return std::make_unique<NpyMatrix>(file, path);
  // HDF5's signature may follow a user block of 512, 1024, 2048... bytes.
  Index at = 0;
  while (at < file.size() && file.read_text(at, 8) != "\x89HDF\r\n\x1A\n") at = std::max<Index>(512, 2 * at);
  if (at >= file.size()) return nullptr;
  return blaming_input([&] { return std::make_unique<Hdf5Matrix>(path, dataset); });
}

std::string npy_header(const Shape& shape) {
  constexpr std::size_t kHeaderBytes = 128;
  std::string header =
      fmt::format("{}\x01{}{}{}{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", kNpyMagic,
                  '\0', static_cast<char>(kHeaderBytes - 10), '\0', shape[0], shape[1]);
  header.resize(kHeaderBytes - 1, ' ');
  return header + '\n';
}

}  // namespace shardgrad::detail
