#include "shardgrad/io/files/hdf5.h"

#include <hdf5.h>

#include <array>
#include <bit>
#include <climits>
#include <mutex>

#include "shardgrad/core/base/file.h"
#include "shardgrad/core/base/fork.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "checkpoints hold values as they lie in memory");

[[noreturn]] void fail_with_reason(std::string_view action) {
  std::string reason = "HDF5 gave no reason";
  H5Ewalk2(
      H5E_DEFAULT, H5E_WALK_DOWNWARD,
      [](unsigned, const H5E_error2_t* error, void* innermost) {
        *static_cast<std::string*>(innermost) = error->desc;
        return 0;
      },
      &reason);
  H5Eclear2(H5E_DEFAULT);
  // A failed system call comes with a page of context, of which this part tells why.
  constexpr std::string_view kSystemError = "error message = '";
  if (const std::size_t at = reason.find(kSystemError); at != std::string::npos) {
    reason = reason.substr(at + kSystemError.size());
    reason.resize(std::min(reason.find('\''), reason.size()));
  }
  fail("cannot {}: {}", action, reason);
}

// Brackets every use of HDF5, which may have been built without locks, and which the host may use too.
class Hdf5Call {
 public:
  Hdf5Call() {
    H5Eget_auto2(H5E_DEFAULT, &hosts_printer_, &hosts_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Hdf5Call(const Hdf5Call&) = delete;
  Hdf5Call& operator=(const Hdf5Call&) = delete;
  ~Hdf5Call() { H5Eset_auto2(H5E_DEFAULT, hosts_printer_, hosts_data_); }

 private:
  static inline std::recursive_mutex turns_;
  NoForkScope no_fork_;
  std::scoped_lock<std::recursive_mutex> lock_{turns_};
  H5E_auto2_t hosts_printer_ = nullptr;
  void* hosts_data_ = nullptr;
};

Hdf5Id access_properties(std::string_view action) {
  Hdf5Id properties(H5Pcreate(H5P_FILE_ACCESS), action);
  H5Pset_file_locking(properties, false, true);                        // some cluster file systems have none
  H5Pset_libver_bounds(properties, H5F_LIBVER_V110, H5F_LIBVER_V110);  // whose own structures carry checksums
  return properties;
}

hid_t type_of(StoredType type) {
  if (type.is_int8) return H5T_STD_I8LE;
  switch (type.dtype) {
    case DType::float32:
      return H5T_IEEE_F32LE;
    case DType::float64:
      return H5T_IEEE_F64LE;
    case DType::int32:
      return H5T_STD_I32LE;
    case DType::int64:
      break;
  }
  return H5T_STD_I64LE;
}

hid_t space_of(const Shape& shape) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return extents.empty() ? H5Screate(H5S_SCALAR) : H5Screate_simple(shape.rank(), extents.data(), nullptr);
}

herr_t select_rows(hid_t space, const Shape& shape, Index first, Index count) {
  if (shape.rank() == 0) return 0;
  std::vector<hsize_t> starts(shape.rank()), counts(shape.begin(), shape.end());
  starts[0] = first;
  counts[0] = count;
  return H5Sselect_hyperslab(space, H5S_SELECT_SET, starts.data(), nullptr, counts.data(), nullptr);
}

hid_t string_type(std::size_t size) {
  const hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, std::max<std::size_t>(size, 1));
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  return type;
}

// Left alone, HDF5 clamps or truncates a value that the new type cannot hold.
H5T_conv_ret_t note_alteration(H5T_conv_except_t kind, hid_t, hid_t, void*, void*, void* altered) {
  if (kind != H5T_CONV_EXCEPT_PRECISION) *static_cast<bool*>(altered) = true;
  return H5T_CONV_UNHANDLED;
}

// HDF5 reads % in the names of a virtual data set's sources as a format.
std::string without_formats(const std::string& name) {
  std::string escaped;
  for (const char c : name) escaped.append(c == '%' ? 2 : 1, c);
  return escaped;
}

}  // namespace

void skip_hdf5_clean_up() { H5dont_atexit(); }

Hdf5Id::Hdf5Id(std::int64_t id, std::string_view action) : id_(id) {
  if (id < 0) fail_with_reason(action);
}

Hdf5Id::~Hdf5Id() {
  if (id_ < 0) return;
  const Hdf5Call call;
  H5Idec_ref(id_);
}

void Hdf5Id::close(std::string_view action) {
  const Hdf5Call call;
  if (H5Idec_ref(std::exchange(id_, -1)) < 0) fail_with_reason(action);
}

void Hdf5File::check(int status) const {
  if (status < 0) fail_with_reason(action_);
}

Hdf5File Hdf5File::create(const std::filesystem::path& path, Index user_block) {
  skip_hdf5_clean_up();
  const Hdf5Call call;
  const std::string action = "write " + path.string();
  const Hdf5Id access = access_properties(action), creation(H5Pcreate(H5P_FILE_CREATE), action);
  H5Pset_userblock(creation, user_block);
  // Closing a data set must have nothing left to write: if that fails, HDF5 1.14 crashes on closing the file.
  H5Pset_sieve_buf_size(access, 0);
  return {H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation, access), path, action};
}

Hdf5File Hdf5File::open(const std::filesystem::path& path) {
  const Hdf5Call call;
  const std::string action = "read " + path.string();
  const Hdf5Id access = access_properties(action);
  // HDF5 shares an open file among users of one driver, and refuses if the host, as h5py does, has locked it.
  H5Pset_fapl_stdio(access);
  File::open(path);  // that driver does not say why it cannot open a file
  return {H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), path, action};
}

void Hdf5File::write_attribute(const std::string& name, Index value) const {
  const Hdf5Call call;
  const Hdf5Id attribute =
      own(H5Acreate2(id_, name.c_str(), H5T_STD_I64LE, own(space_of({})), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute, H5T_NATIVE_INT64, &value));
}

void Hdf5File::write_attribute(const std::string& name, const std::string& text) const {
  const Hdf5Call call;
  const Hdf5Id type = own(string_type(text.size()));
  check(H5Awrite(own(H5Acreate2(id_, name.c_str(), type, own(space_of({})), H5P_DEFAULT, H5P_DEFAULT)), type,
                 text.c_str()));
}

Index Hdf5File::read_attribute(const std::string& name) const {
  const Hdf5Call call;
  const Hdf5Id attribute = own(H5Aopen(id_, name.c_str(), H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(own(H5Aget_space(attribute))) != 1)
    fail("cannot {}: '{}' is not one number", action_, name);
  Index value = 0;
  check(H5Aread(attribute, H5T_NATIVE_INT64, &value));
  return value;
}

Hdf5Id Hdf5File::create_dataset(const std::string& dataset, std::int64_t type, std::int64_t space,
                                std::int64_t properties) const {
  const Hdf5Id links = own(H5Pcreate(H5P_LINK_CREATE));
  check(H5Pset_create_intermediate_group(links, 1));
  return own(H5Dcreate2(id_, dataset.c_str(), type, space, links, properties, H5P_DEFAULT));
}

void Hdf5File::write_text(const std::string& dataset, const std::string& text) const {
  const Hdf5Call call;
  const Hdf5Id type = own(string_type(text.size()));
  Hdf5Id data = create_dataset(dataset, type, own(space_of({})), H5P_DEFAULT);
  check(H5Dwrite(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.c_str()));
  data.close(action_);
}

std::string Hdf5File::read_text(const std::string& dataset) const {
  const Hdf5Call call;
  const Hdf5Id data = own(H5Dopen2(id_, dataset.c_str(), H5P_DEFAULT)), type = own(H5Dget_type(data));
  std::string text(H5Tget_size(type) * shape_of(data).size(), '\0');
  check(H5Dread(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()));
  return text;
}

Index Hdf5File::allocate(const std::string& dataset, const Shape& shape, StoredType type) const {
  const Hdf5Call call;
  const Hdf5Id properties = own(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
  check(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
  const Hdf5Id data = create_dataset(dataset, type_of(type), own(space_of(shape)), properties);
  return shape.size() == 0 ? 0 : static_cast<Index>(H5Dget_offset(data));
}

void Hdf5File::write_virtual(const std::string& dataset, const Shape& shape, StoredType type,
                             const std::vector<VirtualRows>& sources) const {
  const Hdf5Call call;
  const Hdf5Id properties = own(H5Pcreate(H5P_DATASET_CREATE));
  for (const VirtualRows& rows : sources) {
    if (rows.count == 0 || shape.size() == 0) continue;
    const Hdf5Id here = own(space_of(shape)),
                 there = own(space_of(shape.rank() == 0 ? shape : shape.with(0, rows.source_rows)));
    check(select_rows(here, shape, rows.first, rows.count));
    check(select_rows(there, shape, rows.source_first, rows.count));
    check(H5Pset_virtual(properties, here, without_formats(rows.file).c_str(),
                         without_formats(dataset).c_str(), there));
  }
  create_dataset(dataset, type_of(type), own(space_of(shape)), properties).close(action_);
}

std::vector<std::string> Hdf5File::matrices(int least_rank) const {
  const Hdf5Call call;
  std::vector<std::string> names;
  check(H5Lvisit(
      id_, H5_INDEX_NAME, H5_ITER_INC,
      [](hid_t, const char* name, const H5L_info_t*, void* found) {
        static_cast<std::vector<std::string>*>(found)->push_back(std::string("/") + name);
        return 0;
      },
      &names));
  std::erase_if(names, [&](const std::string& name) {
    if (H5Oexists_by_name(id_, name.c_str(), H5P_DEFAULT) <= 0) return true;  // a dangling link
    const Hdf5Id object = own(H5Oopen(id_, name.c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) != H5I_DATASET) return true;
    const H5T_class_t kind = H5Tget_class(own(H5Dget_type(object)));
    return (kind != H5T_FLOAT && kind != H5T_INTEGER) || shape_of(object).rank() < least_rank;
  });
  return names;
}

Hdf5Id Hdf5File::open_dataset(const std::string& dataset) const {
  const Hdf5Call call;
  // Room for a band of chunks, each of which would otherwise be unpacked again for every few rows.
  constexpr std::size_t kCacheSlots = 12421, kCacheBytes = std::size_t{64} << 20;
  const Hdf5Id access = own(H5Pcreate(H5P_DATASET_ACCESS));
  check(H5Pset_chunk_cache(access, kCacheSlots, kCacheBytes, 1));
  Hdf5Id data = own(H5Dopen2(id_, dataset.c_str(), access));

  // HDF5 reads both of these as zeros, and reports success.
  const Hdf5Id properties = own(H5Dget_create_plist(data));
  std::size_t sources = 0;
  if (H5Pget_layout(properties) == H5D_VIRTUAL) {
    check(H5Pget_virtual_count(properties, &sources));
  } else if (H5Dget_storage_size(data) == 0 && shape_of(data).size() > 0) {
    fail("cannot {}: the values of {} were never written", action_, dataset);
  }
  for (std::size_t i = 0; i < sources; ++i) {
    std::array<char, PATH_MAX> name{};
    check(static_cast<int>(H5Pget_virtual_filename(properties, i, name.data(), name.size())));
    if (std::string_view(name.data()) != ".") open(path_.parent_path() / name.data());
  }
  return data;
}

Shape Hdf5File::shape_of(const Hdf5Id& dataset) const {
  const Hdf5Call call;
  const Hdf5Id space = own(H5Dget_space(dataset));
  std::vector<hsize_t> extents(H5S_MAX_RANK);
  const int rank = H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  check(rank);
  return Shape(std::vector<Index>(extents.begin(), extents.begin() + rank));
}

void Hdf5File::read_rows(const Hdf5Id& dataset, Index first, Tensor& out) const {
  const Hdf5Call call;
  if (out.size() == 0) return;
  const Hdf5Id space = own(H5Dget_space(dataset)), transfer = own(H5Pcreate(H5P_DATASET_XFER));
  bool altered = false;
  check(H5Pset_type_conv_cb(transfer, note_alteration, &altered));
  const Shape shape = shape_of(dataset);
  check(select_rows(space, shape, first, out.shape()[0]));
  check(H5Dread(dataset, type_of({out.dtype()}), own(space_of(shape.with(0, out.shape()[0]))), space,
                transfer, out.bytes()));
  if (altered)
    fail("cannot {}: a value in rows {} to {} does not fit {}", action_, first, first + out.shape()[0] - 1,
         to_string(out.dtype()));
}

}  // namespace shardgrad::detail
