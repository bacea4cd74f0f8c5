#include "shardgrad/io/vectors.h"

#include <charconv>
#include <mutex>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/rows/deduplicator.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/files/decode.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad {
namespace {

using namespace detail;

// Collects the vectors that this rank owns, and stores them a piece at a time.
class Collector {
 public:
  explicit Collector(Table& table)
      : table_(&table), rows_(Tensor::empty({piece_rows_of(table), table.width()}, DType::float64)) {}

  // Where to write the vector of `id`, or null if another rank owns it.
  double* place(Index id) {
    std::uint32_t destination = 0;
    table_->route({&id, 1}, &destination);
    if (static_cast<int>(destination) / table_->about.context->stripes != table_->communicator().rank())
      return nullptr;
    if (std::ssize(ids_) == rows_.shape()[0] ||
        (!table_->is_dynamic() && !ids_.empty() && (id != ids_.back() + 1)))
      flush();
    ids_.push_back(id);
    return rows_.data<double>() + (ids_.size() - 1) * table_->width();
  }

  void flush() {
    check_stop();
    if (table_->is_dynamic()) keep_last_of_each();
    table_->replace(
        {.ids = Tensor::of(ids_), .columns = {rows_.rows(0, std::ssize(ids_)).cast(table_->about.dtype)}});
    ids_.clear();
  }

 private:
  void keep_last_of_each() {
    distinct_.reset(std::ssize(ids_));
    const Index width = table_->width();
    auto* rows = rows_.data<double>();
    for (Index i = 0; i < std::ssize(ids_); ++i) {
      if (const Index number = distinct_.add(ids_[i]); number != i)
        std::copy_n(rows + i * width, width, rows + number * width);
    }
    ids_.assign(distinct_.keys().begin(), distinct_.keys().end());
  }

  Table* table_;
  Tensor rows_;
  std::vector<Index> ids_;
  Deduplicator distinct_;
};

// Only text may have its encoding and line ends converted.
File open_vectors(const Communicator& communicator, const std::string& path) {
  Index is_text = 0;
  communicator.together([&] {
    if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return;
    const File file = File::open(path);
    const std::string mark = file.read_text(0, 2);
    is_text = mark == "\xFF\xFE" || mark == "\xFE\xFF" || !has_control_bytes(file) ? 1 : 0;
  });
  const Content content = communicator.min(is_text) == 1 ? Content::text : Content::any;
  return open_decoded(communicator, {path}, content).front().open();
}

void read_finite(const Matrix& matrix, const std::string& path, Index first, Tensor& out) {
  check_stop();
  matrix.read(first, out);
  if (!is_floating(out.dtype()) ||
      with_floating("", out.dtype(), [&]<class T>() { return all_finite(out.data<T>(), out.size()); }))
    return;
  fail<InputError>("{}: a value in rows {} to {} is not finite", path, first, first + out.shape()[0] - 1);
}

class Loader {
 public:
  Loader(Table& table, const std::vector<File>& files, std::string path, const VectorOptions& options)
      : table_(&table), files_(&files), path_(std::move(path)), options_(&options), collector_(table) {}

  Index load() {
    if (const std::unique_ptr<Matrix> matrix = open_matrix(files_->front(), path_, options_->dataset)) {
      require_fit(matrix->shape().from(1).size(), matrix->shape()[0]);
      return table_->is_dynamic() ? load_by_token(*matrix) : load_by_row(*matrix);
    }
    const TokenVectors vectors(files_->front(), path_);
    if (!options_->tokens.empty())
      fail<InputError>("{} holds its own tokens, so {} would go unused", path_, options_->tokens);
    require_fit(vectors.width(), vectors.count());
    Index count = 0;
    vectors.read([&](std::string_view token) {
      const Index row = count++;
      return table_->is_dynamic()           ? collector_.place(key_of(token))
             : row < table_->about.shape[0] ? collector_.place(row)
                                            : nullptr;
    });
    collector_.flush();
    require_fit(vectors.width(), count);
    return count;
  }

 private:
  void require_fit(Index width, std::optional<Index> count) const {
    const Table::Description& about = table_->about;
    if (width != table_->width())
      fail<InputError>("{} holds vectors of width {}, but variable '{}' has width {}", path_, width,
                       about.name, table_->width());
    if (!table_->is_dynamic() && count && count != about.shape[0]) {
      fail<InputError>("{} holds {} vectors, but variable '{}' has {} rows", path_, *count, about.name,
                       about.shape[0]);
    }
  }

  Index key_of(std::string_view token) const {
    Index key = 0;
    if (options_->key) {
      key = options_->key(token);
    } else if (const auto [end, error] = std::from_chars(token.begin(), token.end(), key);
               error != std::errc() || end != token.end()) {
      fail<InputError>("{}: token {} is not an integer; give VectorOptions::key to turn tokens into keys",
                       path_, quote(token));
    }
    if (table_->about.key_type == DType::int32 && key != static_cast<std::int32_t>(key)) {
      fail<InputError>("{}: key {} does not fit the int32 keys of variable '{}'", path_, key,
                       table_->about.name);
    }
    return key;
  }

  Index load_by_row(const Matrix& matrix) const {
    const Index step = piece_rows_of(*table_);
    for (const Range& range : table_->local_ranges()) {
      for (Index first = range.first, end = first + range.count; first < end; first += step) {
        Tensor rows = Tensor::empty({std::min(step, end - first), table_->width()}, table_->about.dtype);
        read_finite(matrix, path_, first, rows);
        table_->load({.ids = consecutive_ids(first, rows.shape()[0]), .columns = {rows}});
      }
    }
    return matrix.shape()[0];
  }

  void for_each_token(Index rows, const std::function<void(std::string_view)>& visit) const {
    if (options_->tokens.empty()) {
      for (Index row = 0; row < rows; ++row) visit(std::to_string(row));
    } else if (const std::unique_ptr<Matrix> keys = open_matrix(files_->back(), options_->tokens, "")) {
      for (Index first = 0, step = piece_rows_of(*table_); first < keys->shape()[0]; first += step) {
        Tensor piece =
            Tensor::empty(keys->shape().with(0, std::min(step, keys->shape()[0] - first)), DType::int64);
        keys->read(first, piece);
        for (const Index key : piece.span<Index>()) visit(std::to_string(key));
      }
    } else {
      Index seen = 0;
      for_each_line(files_->back(), options_->tokens, 0, [&](std::string_view line, Index) {
        if (seen++ < rows || !line.empty()) visit(line);
        return true;
      });
    }
  }

  Index load_by_token(const Matrix& matrix) {
    const Index rows = matrix.shape()[0], width = table_->width(), step = piece_rows_of(*table_);
    Index row = 0;
    for_each_token(rows, [&](std::string_view) { ++row; });
    if (row != rows)
      fail<InputError>("{} holds {} vectors, but {} has {} tokens", path_, rows, options_->tokens, row);
    row = 0;
    Tensor piece;
    for_each_token(rows, [&](std::string_view token) {
      if (row % step == 0) {
        piece = Tensor::empty({std::min(step, rows - row), width}, table_->about.dtype);
        read_finite(matrix, path_, row, piece);
        piece = piece.cast(DType::float64);
      }
      if (double* out = collector_.place(key_of(token)))
        std::copy_n(piece.data<double>() + row % step * width, width, out);
      ++row;
    });
    collector_.flush();
    return rows;
  }

  Table* table_;
  const std::vector<File>* files_;
  std::string path_;
  const VectorOptions* options_;
  Collector collector_;
};

}  // namespace

Index load_vectors(const AnyVariable& variable, const std::string& path, const VectorOptions& options) {
  const auto call = variable.table()->call("load_vectors");
  Table& table = *variable.table();
  if (table.storage().table != &table || variable.shape().rank() == 0)
    fail("variable '{}' is a shard or a scalar, and takes no vectors", variable.name());
  std::vector<File> files;
  files.push_back(open_vectors(table.communicator(), path));
  if (!options.tokens.empty()) files.push_back(open_vectors(table.communicator(), options.tokens));
  Index taken = 0;
  table.communicator().together([&] { taken = Loader(table, files, path, options).load(); });
  table.finish_loading(UsageIs::unknown);
  return taken;
}

Index vector_width(const std::string& path, const VectorOptions& options, const Communicator& communicator) {
  const File file = open_vectors(communicator, path);
  Index width = 0;
  communicator.together([&] {
    const std::unique_ptr<Matrix> matrix = open_matrix(file, path, options.dataset);
    width = matrix ? matrix->shape().from(1).size() : TokenVectors(file, path).width();
  });
  return width;
}

Initializer init::from_file(const std::string& path, const std::string& dataset) {
  struct Source {
    File file;
    std::unique_ptr<Matrix> matrix;
  };
  // Opened at the first use, where a failure on one rank reaches the others.
  return Initializer([=, source = std::make_shared<Source>()](const InitialRows& piece, Tensor& out) {
    static std::mutex one_thread_in_hdf5;
    const std::scoped_lock lock(one_thread_in_hdf5);
    if (!source->matrix) source->matrix = open_matrix(source->file = File::open(path), path, dataset);
    if (!source->matrix)
      fail<InputError>("{} is not a .npy or HDF5 file; load_vectors reads the other formats", path);
    if (source->matrix->shape() != piece.shape) {
      fail<InputError>("{} has shape {}, not {}", path, to_string(source->matrix->shape()),
                       to_string(piece.shape));
    }
    if (!piece.rows.empty()) read_finite(*source->matrix, path, piece.rows.front(), out);
  });
}

}  // namespace shardgrad
