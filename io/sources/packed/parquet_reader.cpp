#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/ranges.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <unistd.h>

#include <mutex>
#include <numeric>
#include <unordered_set>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/io/files/decode.h"
#include "shardgrad/io/files/paths.h"
#include "shardgrad/io/sources/packed/arrow_columns.h"
#include "shardgrad/io/sources/packed/parquet.h"

namespace shardgrad::detail {
namespace {

constexpr Index kStreamBytes = Index{64} << 10;
constexpr Index kBatchCells = Index{1} << 16;

// How one file's rows are packed.
struct FilePlan {
  InputFile input;
  // For each packed cell but the folders': the file's column, or -1 to leave it empty.
  std::vector<int> fields;
  std::vector<std::string> folder_values;
  std::vector<int> verbatim;  // the file's leaves whose bytes follow the folders' cells
};

struct RowGroup {
  std::size_t part;
  int number;
  Index first_row;
  Index rows;
};

// Columns of plain texts and integers are most of a click log. They are packed straight from their pages,
// which saves building Arrow's arrays of them.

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

// The packer must be asked for its rows in order.
ColumnPacker flat_packer(std::shared_ptr<parquet::ColumnReader> column) {
  if (column->type() == parquet::Type::INT32) return packer_as<parquet::Int32Reader>(std::move(column));
  if (column->type() == parquet::Type::INT64) return packer_as<parquet::Int64Reader>(std::move(column));
  return packer_as<parquet::ByteArrayReader>(std::move(column));
}

template <class Reader>
ColumnPacker hex_packer(std::shared_ptr<parquet::ColumnReader> column) {
  return row_by_row(
      [reader = std::static_pointer_cast<Reader>(std::move(column))](Index /*row*/, PackedColumn& packed) {
        typename Reader::T value{};
        std::int16_t level = 0;
        Index count = 0;
        reader->ReadBatch(1, &level, nullptr, &value, &count);
        std::size_t size = reader->descr()->type_length();
        if constexpr (requires { value.len; }) size = value.len;
        packed.add_line(fmt::format("{:02x}", fmt::join(std::span(value.ptr, count * size), "")));
      });
}

// Runs work on a file, and names the file in the library's errors.
template <class Work>
void reading(const std::string& path, Work work) {
  try {
    work();
  } catch (const parquet::ParquetException& error) {
    fail<InputError>("{} is damaged, or is not Parquet as the other files are: {}", path,
                     printable(error.what()));
  }
}

// Arrow cannot read a null among lists of a fixed size, which polars writes. So the types that the footer
// holds for Arrow are made to say plain lists. Returns whether there were any.
bool loosen_fixed_lists(const parquet::arrow::FileReader& reader, const parquet::FileMetaData& footer) {
  arrow::FieldVector fields;
  bool has_any = false;
  for (const parquet::arrow::SchemaField& each : reader.manifest().schema_fields) {
    const bool is_fixed = each.field->type()->id() == arrow::Type::FIXED_SIZE_LIST;
    fields.push_back(is_fixed ? each.field->WithType(arrow::list(each.field->type()->field(0))) : each.field);
    has_any = has_any || is_fixed;
  }
  if (!has_any) return false;
  PARQUET_ASSIGN_OR_THROW(const auto types, arrow::ipc::SerializeSchema(arrow::Schema(fields)));
  PARQUET_THROW_NOT_OK(std::const_pointer_cast<arrow::KeyValueMetadata>(footer.key_value_metadata())
                           ->Set("ARROW:schema", arrow::util::base64_encode(types->ToString())));
  return true;
}

std::unique_ptr<parquet::arrow::FileReader> open_reader(const InputFile& input) {
  parquet::ReaderProperties file_options(arrow::system_memory_pool());
  // Pages are then read as they are needed, and not a row group at a time.
  file_options.enable_buffered_stream();
  file_options.set_buffer_size(kStreamBytes);
  file_options.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties options(/*use_threads=*/false);
  options.set_pre_buffer(false);
  options.set_arrow_extensions_enabled(true);
  // Spark's old timestamps reach further than nanoseconds do.
  options.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);

  PARQUET_ASSIGN_OR_THROW(const auto file, arrow::io::ReadableFile::Open(dup(input.open().descriptor()),
                                                                         arrow::system_memory_pool()));
  const auto build = [&](const std::shared_ptr<parquet::FileMetaData>& footer) {
    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(builder.Open(file, file_options, footer));
    std::unique_ptr<parquet::arrow::FileReader> reader;
    PARQUET_THROW_NOT_OK(
        builder.memory_pool(arrow::system_memory_pool())->properties(options)->Build(&reader));
    return reader;
  };
  std::unique_ptr<parquet::arrow::FileReader> reader = build(nullptr);
  const std::shared_ptr<parquet::FileMetaData> footer = reader->parquet_reader()->metadata();
  return loosen_fixed_lists(*reader, *footer) ? build(footer) : std::move(reader);
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

class NameSet {
 public:
  explicit NameSet(const std::vector<std::string>& names) {
    for (const std::string& name : names) names_.insert(lower(trim(name)));
  }
  bool contains(std::string_view name) const { return names_.contains(lower(trim(name))); }

 private:
  std::unordered_set<std::string> names_;
};

bool holds_plain_bytes(const ArrowSchema& column, const parquet::ColumnDescriptor& leaf) {
  return is_one_of(column.format, {"u", "z", "vu", "vz"}) ||
         (column.format[0] == 'w' && !leaf.logical_type()->is_UUID());
}

// Once a schema says which columns it needs, the others go last and are not packed. Before that they keep
// their places, which a later file without a header goes by.
Part plan_cells(const parquet::arrow::FileReader& reader, const ReadHints& hints, FilePlan& plan) {
  Part part{.name = plan.input.path()};
  const std::vector<parquet::arrow::SchemaField>& fields = reader.manifest().schema_fields;
  std::vector<std::string> names;
  for (const parquet::arrow::SchemaField& field : fields) names.emplace_back(trim(field.field->name()));
  tell_names_apart(names, part.name);
  const NameSet needed(hints.needed.value_or(names)), ignored(hints.ignored);
  std::vector<std::pair<std::string, ColumnType>> verbatim, unneeded;
  for (int f = 0; f < std::ssize(fields); ++f) {
    const std::string& name = names[f];
    if (is_row_index(name)) continue;
    Released<ArrowSchema> schema;
    PARQUET_THROW_NOT_OK(arrow::ExportField(*fields[f].field, &schema));
    const ColumnType type = type_of(schema);
    if (!needed.contains(name)) {
      unneeded.emplace_back(name, type);
      continue;
    }
    add_column(part, name, type);
    plan.fields.push_back(type.unreadable.empty() && !ignored.contains(name) ? f : -1);
    if (has_name(hints.verbatim, name) && fields[f].is_leaf() &&
        holds_plain_bytes(schema, *reader.manifest().descr->Column(fields[f].column_index))) {
      verbatim.emplace_back(verbatim_name(name), type);
      plan.verbatim.push_back(fields[f].column_index);
    }
  }
  for (const auto& [name, value] : folder_columns(part.name)) {
    if (!has_name(hints.wanted, trim(name)) || has_name(names, trim(name)) ||
        has_name(part.added_names, name))
      continue;
    add_column(part, name, {});
    part.added_names.push_back(name);
    plan.folder_values.push_back(value);
  }
  for (const auto& [name, type] : verbatim) add_column(part, name, {.arrow_format = type.arrow_format});
  part.packed_width = part.names.size();
  for (const auto& [name, type] : unneeded) add_column(part, name, type);
  return part;
}

std::uint64_t hash_of_bytes(const File& file, Index offset, Index bytes, std::uint64_t seed) {
  std::vector<char> piece(kStreamBytes);
  for (const Index end = offset + bytes; offset < end; offset += kStreamBytes)
    seed = hash_bytes(piece.data(),
                      file.read_some(offset, piece.data(), std::min(kStreamBytes, end - offset)), seed);
  return seed;
}

// Reads the footers, and then packs the row groups that they list.
class Unpacking {
 public:
  void add_file(const std::string& path, const ReadHints& hints) {
    FilePlan plan{InputFile(path)};
    if (plan.input.size() == 0) return;
    const std::unique_ptr<parquet::arrow::FileReader> reader = open_reader(plan.input);
    const std::shared_ptr<parquet::FileMetaData> footer = reader->parquet_reader()->metadata();
    const Index first_row = rows();
    Index next_row = first_row;
    for (int group = 0; group < footer->num_row_groups(); ++group) {
      const Index count = footer->RowGroup(group)->num_rows();
      // Some writers leave the total at 0.
      if (count < 0 || (footer->num_rows() != 0 && count > footer->num_rows() - (next_row - first_row)))
        throw parquet::ParquetException("its row groups hold more rows than it has");
      if (count > 0) groups_.push_back({plans_.size(), group, next_row, count});
      next_row += count;
    }
    if (next_row == first_row) return;

    Part part = plan_cells(*reader, hints, plan);
    const Index tail_bytes = std::min<Index>(footer->size() + 8, plan.input.size());
    part.fingerprint = hash_of_bytes(plan.input.open(), plan.input.size() - tail_bytes, tail_bytes, 0);
    for (std::size_t cell = 0; cell < plan.fields.size(); ++cell) {
      if (plan.fields[cell] >= 0) all_.column_fingerprints[lower(part.names[cell])] = 0;
    }
    all_.parts.push_back(std::move(part));
    all_.part_starts.push_back(next_row);
    plans_.push_back(std::move(plan));
  }

  Index rows() const { return all_.part_starts.back(); }

  // A collective.
  PackedSource::Contents finish(const Communicator& world) {
    const Communicator node = world.node();
    all_.stores = shared_scratch_files(world, node);
    RunStore store{all_.stores[node.rank()], static_cast<std::uint32_t>(node.rank())};
    next_group_ = node.rank();
    world.together(
        [&] { parallel_for(thread_count(), [&](Index /*thread*/) { pack_groups(store, node.size()); }); });

    for (const std::vector<PackedRun>& runs : node.all_gather(std::move(my_runs_)))
      all_.runs.insert(all_.runs.end(), runs.begin(), runs.end());
    std::ranges::sort(all_.runs, {}, &PackedRun::first_row);
    std::vector<Index> sums;
    for (const auto& [name, sum] : all_.column_fingerprints) sums.push_back(static_cast<Index>(sum));
    node.sum(sums);
    for (auto sum = sums.begin(); auto& [name, fingerprint] : all_.column_fingerprints) {
      fingerprint = *sum;
      ++sum;
    }
    return std::move(all_);
  }

 private:
  void pack_groups(RunStore& store, std::size_t ranks) {
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::size_t opened = plans_.size();
    try {
      for (std::size_t g = next_group_.fetch_add(ranks); g < groups_.size() && !has_failed_;
           g = next_group_.fetch_add(ranks)) {
        const RowGroup& group = groups_[g];
        const InputFile& input = plans_[group.part].input;
        reading(input.path(), [&] {
          if (std::exchange(opened, group.part) != group.part) reader = open_reader(input);
          pack_group(*reader, group, store);
          add_fingerprints(*reader, group);
        });
        if (input.current_stamp() != input.first_stamp()) input.fail_changed();
      }
    } catch (...) {
      has_failed_ = true;
      throw;
    }
  }

  void pack_group(parquet::arrow::FileReader& reader, const RowGroup& group, RunStore& store) {
    const FilePlan& plan = plans_[group.part];
    std::vector<ColumnPacker> columns(plan.fields.size(), pack_nulls);
    for (const std::string& value : plan.folder_values)
      columns.push_back(
          row_by_row([&value](Index /*row*/, PackedColumn& packed) { packed.add_text(value); }));
    const std::shared_ptr<parquet::RowGroupReader> chunks = reader.parquet_reader()->RowGroup(group.number);
    for (const int leaf : plan.verbatim) {
      const std::shared_ptr<parquet::ColumnReader> column = chunks->Column(leaf);
      columns.push_back(column->type() == parquet::Type::BYTE_ARRAY
                            ? hex_packer<parquet::ByteArrayReader>(column)
                            : hex_packer<parquet::FixedLenByteArrayReader>(column));
    }
    std::vector<std::size_t> array_cells;  // those that come as Arrow's arrays
    std::vector<int> leaves;
    for (std::size_t cell = 0; cell < plan.fields.size(); ++cell) {
      if (plan.fields[cell] < 0) continue;
      const parquet::arrow::SchemaField& field = reader.manifest().schema_fields[plan.fields[cell]];
      if (field.is_leaf() && is_flat(*reader.manifest().descr->Column(field.column_index),
                                     all_.parts[group.part].arrow_formats[cell])) {
        columns[cell] = flat_packer(chunks->Column(field.column_index));
      } else {
        array_cells.push_back(cell);
        add_leaves(field, leaves);
      }
    }
    reader.set_batch_size(std::clamp<Index>(kBatchCells / std::max<Index>(1, std::ssize(leaves)), 256, 2048));
    PARQUET_ASSIGN_OR_THROW(const auto batches, reader.GetRecordBatchReader({group.number}, leaves));
    Released<ArrowSchema> schema;
    PARQUET_THROW_NOT_OK(arrow::ExportSchema(*batches->schema(), &schema));

    RowPacker packer(store, group.first_row, usual_grain(rows()));
    for (const arrow::Result<std::shared_ptr<arrow::RecordBatch>>& batch : *batches) {
      if (has_failed_) return;
      PARQUET_THROW_NOT_OK(batch.status());
      PARQUET_THROW_NOT_OK((*batch)->Validate());
      Released<ArrowArray> array;
      PARQUET_THROW_NOT_OK(arrow::ExportRecordBatch(**batch, &array));
      for (std::size_t child = 0; child < array_cells.size(); ++child)
        columns[array_cells[child]] = row_by_row(packer_for(*schema.children[child], *array.children[child]));
      packer.add(columns, {0, array.length});
    }
    if (packer.next_row() != group.first_row + group.rows)
      throw parquet::ParquetException("a row group does not hold the rows that the footer lists");
    const std::vector<PackedRun> runs = packer.finish();
    const std::scoped_lock lock(mutex_);
    my_runs_.insert(my_runs_.end(), runs.begin(), runs.end());
  }

  // A column's fingerprint is the sum over its chunks, in any order. Their hashes are cut short so that it
  // cannot overflow.
  void add_fingerprints(parquet::arrow::FileReader& reader, const RowGroup& group) {
    const FilePlan& plan = plans_[group.part];
    const File file = plan.input.open();
    const auto chunks = reader.parquet_reader()->metadata()->RowGroup(group.number);
    for (std::size_t cell = 0; cell < plan.fields.size(); ++cell) {
      if (plan.fields[cell] < 0) continue;
      std::vector<int> leaves;
      add_leaves(reader.manifest().schema_fields[plan.fields[cell]], leaves);
      const auto chunk = chunks->ColumnChunk(leaves.front());
      const Index start = chunk->dictionary_page_offset() > 0 && chunk->has_dictionary_page()
                              ? chunk->dictionary_page_offset()
                              : chunk->data_page_offset();
      const std::uint64_t hash = hash_of_bytes(file, start, chunk->total_compressed_size(), group.first_row);
      const std::scoped_lock lock(mutex_);
      all_.column_fingerprints[lower(all_.parts[group.part].names[cell])] += hash >> 28;
    }
  }

  PackedSource::Contents all_{.part_starts = {0}};
  std::vector<FilePlan> plans_;
  std::vector<RowGroup> groups_;
  std::atomic<std::size_t> next_group_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::mutex mutex_;
  std::vector<PackedRun> my_runs_;
};

}  // namespace

std::shared_ptr<const Source> open_parquet(const Communicator& world, const std::vector<std::string>& paths,
                                           const ReadHints& hints) {
  Unpacking unpacking;
  world.together([&] {
    for (const std::string& path : paths) {
      check_stop();
      reading(path, [&] { unpacking.add_file(path, hints); });
    }
  });
  require_same_data(world, unpacking.rows(), paths.front());
  if (unpacking.rows() == 0) fail<InputError>("{} is empty: it holds no rows of data", paths.front());
  return std::make_shared<PackedSource>(unpacking.finish(world));
}

}  // namespace shardgrad::detail
