#include "shardgrad/io/sources/packed/parquet_columns.h"

#include <parquet/exception.h>

#include <numeric>

namespace shardgrad::detail {
namespace {

std::string_view widened(parquet::ByteArray text) { return static_cast<std::string_view>(text); }
std::int64_t widened(std::int64_t integer) { return integer; }

template <class Reader>
void pack_next(Reader& reader, Index rows, PackedColumn& packed) {
  using Value = typename Reader::T;
  thread_local std::vector<std::int16_t> is_present;
  thread_local std::vector<Value> values;
  thread_local std::vector<decltype(widened(Value()))> wide_values;
  is_present.assign(rows, 1);  // a column that allows no nulls leaves these alone
  values.resize(rows);
  wide_values.resize(rows);

  // A read stops at the end of a page, and the next one frees that page's texts.
  for (Index done = 0; done < rows;) {
    Index count = 0;
    const Index cells = reader.ReadBatch(rows - done, &is_present[done], nullptr, values.data(), &count);
    const std::span levels = std::span(is_present).subspan(done, cells);
    if (cells == 0 || std::accumulate(levels.begin(), levels.end(), Index{0}) != count)
      throw parquet::ParquetException("a column does not hold the rows that the footer lists");
    std::transform(values.begin(), values.begin() + count, wide_values.begin(),
                   [](Value value) { return widened(value); });
    packed.add_all(std::span(wide_values).first(count));
    done += cells;
  }
  if (std::ssize(packed.kinds()) < rows) packed.spread(is_present);
}

template <class Reader>
ColumnPacker packer_as(std::shared_ptr<parquet::ColumnReader> column) {
  return [reader = std::static_pointer_cast<Reader>(std::move(column))](RowRange rows, PackedColumn& packed) {
    pack_next(*reader, rows.end - rows.begin, packed);
  };
}

}  // namespace

bool is_flat(const parquet::ColumnDescriptor& column, std::string_view arrow_format) {
  if (column.max_repetition_level() > 0 || column.max_definition_level() > 1) return false;
  switch (column.physical_type()) {
    case parquet::Type::INT32:
      return arrow_format == "i";
    case parquet::Type::INT64:
      return arrow_format == "l";
    case parquet::Type::BYTE_ARRAY:
      return arrow_format == "u" || arrow_format == "U" || arrow_format == "vu";
    default:
      return false;
  }
}

ColumnPacker flat_packer(std::shared_ptr<parquet::ColumnReader> column) {
  if (column->type() == parquet::Type::INT32) return packer_as<parquet::Int32Reader>(std::move(column));
  if (column->type() == parquet::Type::INT64) return packer_as<parquet::Int64Reader>(std::move(column));
  return packer_as<parquet::ByteArrayReader>(std::move(column));
}

}  // namespace shardgrad::detail
