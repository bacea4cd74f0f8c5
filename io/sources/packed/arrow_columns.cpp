#include "shardgrad/io/sources/packed/arrow_columns.h"

#include <Eigen/Core>
#include <utility>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/cell_values.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

constexpr std::string_view kIntegerFormats = "cCsSiIlL";

bool is_among(std::string_view format, std::string_view letters) {
  return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
}
bool is_list(std::string_view format) {
  return format == "+l" || format == "+L" || format.starts_with("+w:");
}

// The numbers after the colon, as in d:10,2.
std::vector<int> parameters_of(std::string_view format) {
  std::vector<int> numbers;
  for (const std::string& text : split(format.substr(format.find(':') + 1), ','))
    numbers.push_back(std::stoi(text));
  return numbers;
}

int decimal_bits(std::string_view format) {
  const std::vector<int> parameters = parameters_of(format);
  return parameters.size() > 2 ? parameters[2] : 128;
}

// Empty for a plain type. Metadata is a count, and then each key and value after its length.
std::string_view extension_of(const ArrowSchema& column) {
  const char* at = column.metadata;
  const auto take_number = [&] {
    std::int32_t number = 0;
    std::memcpy(&number, at, sizeof number);
    at += sizeof number;
    return number;
  };
  const auto take_text = [&] {
    const std::int32_t length = take_number();
    return std::string_view(std::exchange(at, at + length), length);
  };
  for (int pairs = at == nullptr ? 0 : take_number(); pairs > 0; --pairs) {
    const std::string_view key = take_text(), value = take_text();
    if (key == "ARROW:extension:name") return value;
  }
  return {};
}

bool bit_at(const void* bits, Index i) {
  return (static_cast<const std::uint8_t*>(bits)[i / 8] >> i % 8 & 1) != 0;
}

// A buffer need not be aligned.
template <class T>
T entry(const void* buffer, Index i) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer) + i * sizeof(T), sizeof(T));
  return value;
}

// `add` gets a place in the array's buffers, unless the value there is null.
template <class Add>
ValuePacker unless_null(const ArrowArray& array, Add add) {
  const void* valid = array.null_count == 0 ? nullptr : array.buffers[0];
  return [valid, offset = array.offset, add](Index row, PackedColumn& packed) {
    if (valid != nullptr && !bit_at(valid, offset + row)) return packed.add_null();
    add(offset + row, packed);
  };
}

// The same, but `add` gets the value.
template <class T, class Add>
ValuePacker each_value(const ArrowArray& array, Add add) {
  return unless_null(array, [values = array.buffers[1], add](Index i, PackedColumn& packed) {
    add(entry<T>(values, i), packed);
  });
}

template <class Add>
ValuePacker each_integer(char format, const ArrowArray& array, Add add) {
  switch (format) {
    case 'c':
      return each_value<std::int8_t>(array, add);
    case 'C':
      return each_value<std::uint8_t>(array, add);
    case 's':
      return each_value<std::int16_t>(array, add);
    case 'S':
      return each_value<std::uint16_t>(array, add);
    case 'i':
      return each_value<std::int32_t>(array, add);
    case 'I':
      return each_value<std::uint32_t>(array, add);
    case 'l':
      return each_value<std::int64_t>(array, add);
    default:
      return each_value<std::uint64_t>(array, add);
  }
}

template <class Offset>
ValuePacker text_packer(const ArrowArray& array) {
  const auto text = [offsets = array.buffers[1], bytes = static_cast<const char*>(array.buffers[2])](
                        Index first, Index end) {
    return std::string_view(bytes + entry<Offset>(offsets, first), bytes + entry<Offset>(offsets, end));
  };
  // One search of all texts is cheaper than one of each.
  if (array.length > 0 &&
      text(array.offset, array.offset + array.length).find('\r') != std::string_view::npos)
    return unless_null(array, [text](Index i, PackedColumn& packed) { packed.add_text(text(i, i + 1)); });
  return unless_null(array, [text](Index i, PackedColumn& packed) { packed.add_line(text(i, i + 1)); });
}

// A view is a length, and then up to twelve bytes, or else four of them, a buffer's number and an offset.
ValuePacker text_view_packer(const ArrowArray& array) {
  return unless_null(array, [buffers = array.buffers](Index i, PackedColumn& packed) {
    const char* view = static_cast<const char*>(buffers[1]) + 16 * i;
    const auto length = entry<std::int32_t>(view, 0);
    const char* bytes = length <= 12 ? view + 4
                                     : static_cast<const char*>(buffers[2 + entry<std::int32_t>(view, 2)]) +
                                           entry<std::int32_t>(view, 3);
    packed.add_text({bytes, static_cast<std::size_t>(length)});
  });
}

ValuePacker fixed_bytes_packer(const ArrowSchema& column, const ArrowArray& array) {
  const std::size_t width = parameters_of(column.format).front();
  const auto* bytes = static_cast<const char*>(array.buffers[1]);
  if (width != 16 || extension_of(column) != "arrow.uuid")
    return unless_null(array,
                       [=](Index i, PackedColumn& packed) { packed.add_text({bytes + i * width, width}); });
  return unless_null(array, [=](Index i, PackedColumn& packed) {
    std::string text;
    for (int at = 0; at < 16; ++at)
      text += fmt::format("{}{:02x}", at >= 4 && at <= 10 && at % 2 == 0 ? "-" : "",
                          entry<std::uint8_t>(bytes, 16 * i + at));
    packed.add_line(text);
  });
}

// The digits of a little-endian integer in two's complement, by long division.
template <std::size_t Words>
std::string digits_of(std::array<std::uint32_t, Words> number) {
  const bool is_negative = number.back() >> 31 != 0;
  bool carries = is_negative;
  for (std::uint32_t& word : number) {
    if (is_negative) word = ~word + (carries ? 1 : 0);
    carries = carries && word == 0;
  }
  constexpr std::uint64_t kNineDigits = 1'000'000'000;
  std::string digits;
  while (number != std::array<std::uint32_t, Words>{}) {
    std::uint64_t rest = 0;
    for (auto word = number.rbegin(); word != number.rend(); ++word) {
      rest = rest << 32 | *word;
      *word = static_cast<std::uint32_t>(rest / kNineDigits);
      rest %= kNineDigits;
    }
    digits.insert(0, fmt::format("{:09}", rest));
  }
  digits.erase(0, digits.find_first_not_of('0'));
  return is_negative ? "-" + digits : digits;
}

template <std::size_t Words>
ValuePacker decimal_cells(int scale, const ArrowArray& array) {
  return each_value<std::array<std::uint32_t, Words>>(
      array, [scale](const auto& unscaled, PackedColumn& packed) {
        std::string text = digits_of(unscaled);
        if (scale < 0 && !text.empty()) text.append(-scale, '0');
        const Index sign = text.starts_with('-') ? 1 : 0;
        text.insert(sign, std::max<Index>(0, std::max(scale, 0) + 1 + sign - std::ssize(text)), '0');
        if (scale > 0) text.insert(text.size() - scale, 1, '.');
        packed.add_line(text);
      });
}

ValuePacker decimal_packer(std::string_view format, const ArrowArray& array) {
  const int bits = decimal_bits(format);
  return (bits == 32    ? decimal_cells<1>
          : bits == 64  ? decimal_cells<2>
          : bits == 128 ? decimal_cells<4>
                        : decimal_cells<8>)(parameters_of(format).at(1), array);
}

// The number that the shortest text of a 16-bit float stands for, as a CSV file would hold it.
float shortest_of(Eigen::half value) {
  for (int digits = 1; digits <= 5; ++digits) {
    const auto shorter = static_cast<float>(
        parse_number(fmt::format("{:.{}g}", static_cast<float>(value), digits)).value_or(NAN));
    if (Eigen::half(shorter) == value) return shorter;
  }
  return static_cast<float>(value);
}

// The second letter says date, time of day, timestamp or duration, and the third the unit.
ValuePacker time_packer(std::string_view format, const ArrowArray& array) {
  const char unit = format[2];
  const Index per_second = unit == 'm' ? 1'000 : unit == 'u' ? 1'000'000 : unit == 'n' ? 1'000'000'000 : 1;
  if (format[1] == 'D') {
    return each_value<std::int64_t>(array, [=](Index ticks, PackedColumn& packed) {
      packed.add_real(static_cast<double>(ticks) / static_cast<double>(per_second));
    });
  }
  const Index factor = unit == 'D' ? 86'400 : 1;
  const auto add = [=, is_of_day = format[1] == 't'](Index ticks, PackedColumn& packed) {
    if (NumberText buffer; is_of_day) return packed.add_line(spelled_time_of_day(ticks, per_second, buffer));
    packed.add_time(moment_at(ticks * factor, per_second));
  };
  const bool is_narrow = format == "tdD" || format == "tts" || format == "ttm";
  return is_narrow ? each_value<std::int32_t>(array, add) : each_value<std::int64_t>(array, add);
}

ValuePacker list_packer(const ArrowSchema& column, const ArrowArray& array) {
  const auto between = [&](auto start_of) {
    return unless_null(array, [start_of, item = packer_for(*column.children[0], *array.children[0])](
                                  Index i, PackedColumn& packed) {
      packed.begin_list();
      for (Index at = start_of(i), end = start_of(i + 1); at < end; ++at) item(at, packed);
      packed.end_list();
    });
  };
  const std::string_view format = column.format;
  if (format == "+l") return between(std::bind_front(entry<std::int32_t>, array.buffers[1]));
  if (format == "+L") return between(std::bind_front(entry<std::int64_t>, array.buffers[1]));
  return between([width = parameters_of(format).front()](Index i) { return i * width; });
}

ValuePacker dictionary_packer(const ArrowSchema& column, const ArrowArray& array) {
  const auto add = [word = packer_for(*column.dictionary, *array.dictionary),
                    words = array.dictionary->length](auto code, PackedColumn& packed) {
    if (std::cmp_less(code, 0) || std::cmp_greater_equal(code, words))
      fail<InputError>("a column refers to entry {} of a dictionary of {}", code, words);
    word(static_cast<Index>(code), packed);
  };
  return each_integer(column.format[0], array, add);
}

// Empty if values of this type, which is no list, can be read.
std::string why_unreadable(std::string_view format) {
  if (format == "+s") return "structs";
  if (format == "+m") return "maps";
  if (format.starts_with("ti")) return "intervals of months and days";
  const bool is_known = is_among(format, kIntegerFormats) || is_among(format, "nbefguUzZ") ||
                        format == "vu" || format == "vz" || format.starts_with("w:") ||
                        format.starts_with("d:") || format.starts_with("tD") || format.starts_with("td") ||
                        format.starts_with("tt") || format.starts_with("ts");
  return is_known ? "" : fmt::format("values of Arrow's type {}", quote(format));
}

}  // namespace

ColumnType type_of(const ArrowSchema& column) {
  // What these store is what they mean. Another's storage may be anything, such as addresses.
  if (const std::string_view extension = extension_of(column);
      !is_one_of(extension, {"", "arrow.uuid", "arrow.json", "arrow.fixed_shape_tensor"}))
    return {.unreadable = fmt::format("values of the extension type {}", quote(extension))};
  if (column.dictionary != nullptr) {
    ColumnType values = type_of(*column.dictionary);
    values.is_category = !values.has_lists;
    return values;
  }
  const std::string_view format = column.format;
  if (format.starts_with("tD")) return {.has_floats = true, .arrow_format = "g"};
  if (!is_list(format))
    return {.has_floats = is_among(format, "efg"),
            .has_times = format.starts_with("td") || format.starts_with("ts"),
            .unreadable = why_unreadable(format),
            .arrow_format = column.format};
  const ColumnType item = type_of(*column.children[0]);
  if (item.has_lists) return {.unreadable = "lists of lists"};
  if (!item.unreadable.empty()) return {.unreadable = "lists of " + item.unreadable};
  return {.has_lists = true, .has_floats = item.has_floats};
}

ValuePacker packer_for(const ArrowSchema& column, const ArrowArray& array) {
  const std::string_view format = column.format;
  const auto add_real = [](auto value, PackedColumn& packed) { packed.add_real(value); };
  if (column.dictionary != nullptr) return dictionary_packer(column, array);
  if (is_list(format)) return list_packer(column, array);
  if (is_among(format, kIntegerFormats))
    return each_integer(format[0], array,
                        [](auto value, PackedColumn& packed) { packed.add_integer(value); });
  switch (format[0]) {
    case 'b':
      return unless_null(array, [bits = array.buffers[1]](Index i, PackedColumn& packed) {
        packed.add_truth(bit_at(bits, i));
      });
    case 'e':
      return each_value<std::uint16_t>(array, [](std::uint16_t bits, PackedColumn& packed) {
        packed.add_real(shortest_of(Eigen::numext::bit_cast<Eigen::half>(bits)));
      });
    case 'f':
      return each_value<float>(array, add_real);
    case 'g':
      return each_value<double>(array, add_real);
    case 'u':
    case 'z':
      return text_packer<std::int32_t>(array);
    case 'U':
    case 'Z':
      return text_packer<std::int64_t>(array);
    case 'v':
      return text_view_packer(array);
    case 'w':
      return fixed_bytes_packer(column, array);
    case 'd':
      return decimal_packer(format, array);
    case 't':
      return time_packer(format, array);
    default:
      return [](Index /*row*/, PackedColumn& packed) { packed.add_null(); };
  }
}

Dataset read_arrow_stream(ArrowArrayStream& stream) {
  const auto check = [&](int status) {
    if (status == 0) return;
    const char* problem = stream.get_last_error(&stream);
    fail<InputError>("cannot read the table: {}", problem != nullptr ? problem : std::strerror(status));
  };
  Released<ArrowSchema> schema;
  check(stream.get_schema(&stream, &schema));
  if (std::string_view(schema.format) != "+s") fail<InputError>("the data is one column, and not a table");

  return pack_table([&](RowPacker& packer) {
    Part part{.name = "the table"};
    std::vector<Index> children;
    for (Index c = 0; c < schema.n_children; ++c) {
      const char* name = schema.children[c]->name != nullptr ? schema.children[c]->name : "";
      if (is_row_index(name)) continue;
      add_column(part, name, type_of(*schema.children[c]));
      children.push_back(c);
    }
    for (;;) {
      Released<ArrowArray> batch;
      check(stream.get_next(&stream, &batch));
      if (batch.release == nullptr) return part;
      std::vector<ColumnPacker> columns;
      for (const Index c : children)
        columns.push_back(part.unreadable.contains(columns.size())
                              ? ColumnPacker(pack_nulls)
                              : row_by_row(packer_for(*schema.children[c], *batch.children[c])));
      packer.add(columns, {batch.offset, batch.offset + batch.length});
    }
  });
}

}  // namespace shardgrad::detail
