#pragma once

// The little of HDF5 that Shardgrad uses. Failures throw, with HDF5's own reason. For one thread at a time.

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "shardgrad/core/tensor.h"

namespace shardgrad::detail {

/// For a process that will write: after a failed write, HDF5's own clean-up at exit would crash. It has no
/// effect once HDF5 is in use. Reading leaves that clean-up alone, since it flushes the host's own files.
void skip_hdf5_clean_up();

/// Owns an HDF5 identifier of any kind.
class Hdf5Id {
 public:
  Hdf5Id(std::int64_t id, std::string_view action);
  Hdf5Id(Hdf5Id&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  ~Hdf5Id();

  operator std::int64_t() const { return id_; }
  /// Throws if this fails, which for a file is where a write error may first show.
  void close(std::string_view action);

 private:
  std::int64_t id_;
};

/// A tensor's type, or else signed bytes.
struct StoredType {
  DType dtype = DType::float32;
  bool is_int8 = false;

  Index bytes() const { return is_int8 ? 1 : size_of(dtype); }
};

/// Rows of a data set in another file that appear in a virtual one.
struct VirtualRows {
  std::string file;
  Index source_rows;
  Index source_first;
  Index first;
  Index count;
};

class Hdf5File {
 public:
  /// HDF5 leaves the first `user_block` bytes to the caller.
  static Hdf5File create(const std::filesystem::path& path, Index user_block = 0);
  static Hdf5File open(const std::filesystem::path& path);
  void close() { id_.close(action_); }

  void write_attribute(const std::string& name, Index value) const;
  void write_attribute(const std::string& name, const std::string& text) const;
  Index read_attribute(const std::string& name) const;
  void write_text(const std::string& dataset, const std::string& text) const;
  std::string read_text(const std::string& dataset) const;

  /// Allocates a contiguous data set, and returns the offset at which the caller is to write its bytes.
  Index allocate(const std::string& dataset, const Shape& shape, StoredType type) const;
  /// The sources have the same path in their files.
  void write_virtual(const std::string& dataset, const Shape& shape, StoredType type,
                     const std::vector<VirtualRows>& sources) const;

  /// The paths of the numeric data sets with at least so many axes.
  std::vector<std::string> matrices(int least_rank = 2) const;
  /// Throws if its values were never written, or lie in another file that is missing or cut.
  Hdf5Id open_dataset(const std::string& dataset) const;
  Shape shape_of(const Hdf5Id& dataset) const;
  /// Rows from `first` on, as many as `out` holds. Throws for a value that its type cannot hold.
  void read_rows(const Hdf5Id& dataset, Index first, Tensor& out) const;

 private:
  Hdf5File(std::int64_t id, std::filesystem::path path, std::string action)
      : id_(id, action), path_(std::move(path)), action_(std::move(action)) {}
  Hdf5Id own(std::int64_t id) const { return {id, action_}; }
  void check(int status) const;
  Hdf5Id create_dataset(const std::string& dataset, std::int64_t type, std::int64_t space,
                        std::int64_t properties) const;

  Hdf5Id id_;
  std::filesystem::path path_;
  std::string action_;
};

}  // namespace shardgrad::detail
