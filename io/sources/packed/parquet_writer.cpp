#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

#include <charconv>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/packed/parquet.h"

namespace shardgrad::detail {
namespace {

constexpr Index kRowGroupRows = Index{1} << 18;

class SinkStream final : public arrow::io::OutputStream {
 public:
  explicit SinkStream(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

  arrow::Status Write(const void* data, std::int64_t size) override {
    // The library also writes from destructors, which no exception may reach.
    try {
      sink_({static_cast<const char*>(data), static_cast<std::size_t>(size)});
    } catch (const Error& error) {
      return arrow::Status::IOError(error.what());
    }
    written_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<std::int64_t> Tell() const override { return written_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  std::function<void(std::string_view)> sink_;
  std::int64_t written_ = 0;
};

std::shared_ptr<arrow::DataType> type_named(const std::string& format) {
  if (format == "z" || format == "Z" || format == "vz") return arrow::binary();
  // Numbers, truth values, dates and times.
  if (format.empty() || std::string_view("bcCsSiIlLfgdt").find(format[0]) == std::string_view::npos)
    return arrow::utf8();
  ArrowSchema schema{.format = format.c_str(), .release = [](ArrowSchema* self) { self->release = nullptr; }};
  PARQUET_ASSIGN_OR_THROW(auto type, arrow::ImportType(&schema));
  return type;
}

std::shared_ptr<arrow::Array> converted(std::shared_ptr<arrow::Array> bytes, const arrow::Field& field) {
  std::shared_ptr<arrow::DataType> parsed_as = field.type();
  // Our timestamps are in UTC, but do not say so.
  if (parsed_as->id() == arrow::Type::TIMESTAMP)
    parsed_as = arrow::timestamp(static_cast<const arrow::TimestampType&>(*parsed_as).unit());
  if (parsed_as->id() == arrow::Type::BINARY) return bytes;
  arrow::Result<std::shared_ptr<arrow::Array>> values = arrow::compute::Cast(*bytes, arrow::utf8());
  // Arrow reads a time of day only as part of a timestamp.
  if (values.ok() && arrow::is_time(parsed_as->id()))
    values = arrow::compute::Cast(**values, arrow::timestamp(arrow::TimeUnit::NANO));
  if (values.ok()) values = arrow::compute::Cast(**values, parsed_as);
  if (!values.ok())
    fail<InputError>("column {} cannot be written to Parquet as {}: {}; write CSV instead",
                     quote(field.name()), field.type()->ToString(), printable(values.status().message()));
  PARQUET_ASSIGN_OR_THROW(auto typed, (*values)->View(field.type()));
  return typed;
}

std::string bytes_of(const std::string& text, const ParquetWriter::Copied& column) {
  if (!column.is_hex) return column.arrow_format.starts_with("tt") ? "1970-01-01 " + text : text;
  std::string bytes;
  for (const char* at = text.data(); at < text.data() + text.size(); at += 2) {
    unsigned char byte = 0;
    std::from_chars(at, at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

class ArrowWriter final : public ParquetWriter {
 public:
  ArrowWriter(const std::vector<Copied>& copied, const std::vector<std::string>& float_names,
              Index last_texts, std::function<void(std::string_view)> sink)
      : copied_(copied),
        text_columns_(copied.size()),
        float_columns_(float_names.size()),
        last_texts_(last_texts) {
    arrow::FieldVector fields;
    for (const Copied& column : copied)
      fields.push_back(arrow::field(column.name, column.is_hex && column.arrow_format.starts_with('w')
                                                     ? arrow::binary()
                                                     : type_named(column.arrow_format)));
    for (const std::string& name : float_names)
      fields.insert(fields.end() - last_texts, arrow::field(name, arrow::float32()));
    schema_ = arrow::schema(fields);
    if (!schema_->HasDistinctFieldNames())
      fail<InputError>("Parquet needs distinct names for its columns, but they would be {}",
                       printable(joined(schema_->field_names(), ", ")));
    const auto properties = parquet::WriterProperties::Builder()
                                .compression(arrow::Compression::SNAPPY)
                                ->max_row_group_length(kRowGroupRows)
                                ->enable_page_checksum()
                                ->build();
    PARQUET_ASSIGN_OR_THROW(
        writer_, parquet::arrow::FileWriter::Open(
                     *schema_, arrow::default_memory_pool(), std::make_shared<SinkStream>(std::move(sink)),
                     properties, parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  }

  void write(std::span<const std::string> texts, std::span<const float> floats) override {
    const std::size_t rows = floats.size() / float_columns_;
    if (rows == 0) return;
    arrow::ArrayVector columns;
    for (std::size_t c = 0; c < text_columns_; ++c) {
      arrow::BinaryBuilder builder;
      for (std::size_t i = c; i < texts.size(); i += text_columns_)
        PARQUET_THROW_NOT_OK(texts[i].empty() ? builder.AppendNull()
                                              : builder.Append(bytes_of(texts[i], copied_[c])));
      PARQUET_ASSIGN_OR_THROW(auto bytes, builder.Finish());
      columns.push_back(converted(std::move(bytes), *schema_->GetFieldByName(copied_[c].name)));
    }
    for (std::size_t c = 0; c < float_columns_; ++c) {
      arrow::FloatBuilder builder;
      for (std::size_t i = c; i < floats.size(); i += float_columns_)
        PARQUET_THROW_NOT_OK(builder.Append(floats[i]));
      PARQUET_THROW_NOT_OK(builder.Finish(&*columns.emplace(columns.end() - last_texts_)));
    }
    PARQUET_THROW_NOT_OK(
        writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, static_cast<Index>(rows), columns)));
  }

  void finish() override { PARQUET_THROW_NOT_OK(writer_->Close()); }

 private:
  std::vector<Copied> copied_;
  std::size_t text_columns_, float_columns_;
  Index last_texts_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<ParquetWriter> make_parquet_writer(const std::vector<ParquetWriter::Copied>& copied,
                                                   const std::vector<std::string>& float_names,
                                                   Index last_texts,
                                                   std::function<void(std::string_view)> sink) {
  return std::make_unique<ArrowWriter>(copied, float_names, last_texts, std::move(sink));
}

}  // namespace shardgrad::detail
