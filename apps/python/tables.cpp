// Python's data as the library's.

#include "shardgrad/apps/python/bridge.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/sources/packed/arrow_columns.h"

namespace shardgrad::python {
namespace {

using namespace detail;

// One column of a dict: an array of 64-bit integers or of floats, or a list of any objects.
class PythonColumn {
 public:
  // `simplify` turns an object into one of a built-in type, or else into NotImplemented.
  PythonColumn(const py::object& values, py::function simplify) : simplify_(std::move(simplify)) {
    if (py::isinstance<py::list>(values)) {
      objects_ = py::reinterpret_borrow<py::list>(values);
    } else {
      numbers_ = py::buffer(values).request();
      type.has_floats = numbers_.format == "f" || numbers_.format == "d";
    }
  }

  void pack(Index row, PackedColumn& packed) {
    if (numbers_.ptr == nullptr) return pack_object(objects_[row], packed, Depth::cell);
    switch (numbers_.format.back()) {
      case 'f':
        return packed.add_real(static_cast<const float*>(numbers_.ptr)[row]);
      case 'd':
        return packed.add_real(static_cast<const double*>(numbers_.ptr)[row]);
      case 'L':
      case 'Q':
        return packed.add_integer(static_cast<const std::uint64_t*>(numbers_.ptr)[row]);
      default:
        return packed.add_integer(static_cast<const std::int64_t*>(numbers_.ptr)[row]);
    }
  }

  ColumnType type;

 private:
  enum class Depth : std::uint8_t { cell, item };

  void pack_object(const py::object& value, PackedColumn& packed, Depth depth) {
    PyObject* const object = value.ptr();
    if (PyUnicode_Check(object)) return pack_string(value, packed);
    if (PyBool_Check(object)) return packed.add_truth(object == Py_True);
    if (PyLong_Check(object)) return pack_integer(value, packed);
    if (PyFloat_Check(object)) {
      // NaN stands for a missing text or list, too.
      type.has_floats = type.has_floats || !std::isnan(PyFloat_AS_DOUBLE(object));
      return packed.add_real(PyFloat_AS_DOUBLE(object));
    }
    if (value.is_none()) return packed.add_null();
    if (PyBytes_Check(object)) return packed.add_text(value.cast<std::string_view>());
    if (PyList_Check(object))
      return depth == Depth::cell ? pack_list(value, packed) : refuse("lists of lists", packed);
    const py::object simple = simplify_(value);
    if (simple.ptr() != Py_NotImplemented) return pack_object(simple, packed, depth);
    refuse(fmt::format("values of type {}", Py_TYPE(object)->tp_name), packed);
  }

  static void pack_string(const py::object& text, PackedColumn& packed) {
    if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) return packed.add_text(text.cast<std::string_view>());
    packed.add_text(text.attr("encode")("utf-8", "surrogateescape").cast<std::string>());
  }

  static void pack_integer(const py::object& number, PackedColumn& packed) {
    int overflow = 0;
    const long long value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    if (overflow == 0) return packed.add_integer(value);
    packed.add_line(std::string(py::str(number)));
  }

  void pack_list(const py::object& items, PackedColumn& packed) {
    type.has_lists = true;
    packed.begin_list();
    for (const py::handle item : items)
      pack_object(py::reinterpret_borrow<py::object>(item), packed, Depth::item);
    packed.end_list();
  }

  // It is an error only if the column is used.
  void refuse(std::string what, PackedColumn& packed) {
    type.unreadable = std::move(what);
    packed.add_null();
  }

  py::function simplify_;
  py::buffer_info numbers_;
  py::list objects_;
};

Dataset from_columns(const std::vector<std::string>& names, const std::vector<py::object>& values,
                     const std::vector<bool>& is_category, Index rows, const py::function& simplify) {
  const CallUnderWay call;
  std::vector<PythonColumn> columns;
  std::vector<ColumnPacker> packers;
  columns.reserve(values.size());
  for (const py::object& each : values)
    packers.push_back(
        row_by_row(std::bind_front(&PythonColumn::pack, &columns.emplace_back(each, simplify))));
  const StopScope signals([] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return is_left_behind();
  });
  return pack_table([&](RowPacker& packer) {
    packer.add(packers, {0, rows});
    Part part{.name = "the table"};
    for (std::size_t c = 0; c < columns.size(); ++c) {
      columns[c].type.is_category = is_category[c];
      add_column(part, names[c], columns[c].type);
    }
    return part;
  });
}

Dataset from_stream(const py::capsule& capsule) {
  auto* stream = static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
  if (stream == nullptr) throw py::error_already_set();
  const CallUnderWay call;
  Listener signals{py::none()};
  try {
    const py::gil_scoped_release release;
    const StopScope stops([&] { return signals.stop_requested(); });
    return read_arrow_stream(*stream);
  } catch (const Stopped&) {
    signals.raise_pending();
    throw;
  }
}

}  // namespace

void bind_tables(py::module_& module) {
  py::class_<Dataset>(module, "Dataset")
      .def(py::init())
      .def_static("from_files", Dataset::files)
      .def_static("from_columns", from_columns)
      .def_static("from_stream", from_stream);
}

}  // namespace shardgrad::python
