#include "shardgrad/io/output/table_writer.h"

#include <fmt/compile.h>

#include <utility>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/sources/text/layout.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::detail {

namespace {

// A sign alone starts many ids, such as -12, and runs nothing.
bool is_formula(std::string_view text) {
  text = trim(text);
  return text.starts_with('=') ||
         (text.find_first_of("+-@") == 0 && text.find_first_of("(|!") != std::string_view::npos);
}

}  // namespace

TableFormat format_of(const std::string& path, TableFormat otherwise) {
  if (lower(path).ends_with(".parquet")) return TableFormat::parquet;
  return lower(path).ends_with(".npy") ? TableFormat::npy : otherwise;
}

std::vector<std::string> numbered_columns(Index count) {
  std::vector<std::string> names;
  for (Index i = 0; i < count; ++i) names.push_back(fmt::format("v{}", i));
  return names;
}

TableWriter::TableWriter(const std::string& path, TableFormat format, const Communicator& world,
                         const std::string& names_ending)
    : format_(format), world_(world) {
  world.on_first_rank([&] { file_.emplace(path); });
  if (format == TableFormat::npy && !names_ending.empty())
    names_ = std::make_unique<TableWriter>(
        path + names_ending, names_ending == ".csv" ? TableFormat::csv : TableFormat::words, world);
}

void TableWriter::start(const TableColumns& columns) {
  text_columns_ = std::ssize(columns.texts);
  last_texts_ = format_ == TableFormat::csv ? columns.last_texts : 0;
  if (names_) names_->start({.texts = columns.texts, .has_header = names_->format_ == TableFormat::csv});
  world_.on_first_rank([&] {
    if (format_ == TableFormat::parquet) {
      parquet_ = make_parquet_writer(columns.texts, columns.numbers, columns.last_texts,
                                     [this](std::string_view bytes) { file_->write(bytes); });
    } else if (format_ == TableFormat::npy) {
      file_->write(npy_header({columns.rows.value(), std::ssize(columns.numbers)}));
    } else if (columns.has_header && format_ == TableFormat::words) {
      file_->write(fmt::format("{} {}\n", columns.rows.value(), columns.numbers.size()));
    } else if (columns.has_header) {
      std::vector<std::string> names;
      for (const ParquetWriter::Copied& column : columns.texts) names.push_back(inert_cell(column.name));
      for (const std::string& name : columns.numbers)
        names.insert(names.end() - last_texts_, inert_cell(name));
      file_->write(joined(names, ",") + "\n");
    }
  });
}

void TableWriter::add(const std::vector<std::string_view>& texts, std::span<const float> numbers) {
  if (names_) names_->add(texts, {});
  for (const std::string_view text : std::span(texts).first(texts.size() - last_texts_)) {
    if (format_ == TableFormat::csv) append(inert_cell(text));
    if (format_ == TableFormat::words) append(text);
    if (format_ == TableFormat::parquet) texts_.emplace_back(text);
  }
  end_row(numbers, std::span(texts).last(last_texts_));
}

void TableWriter::add_csv(const std::string& cells, std::span<const float> numbers) {
  if (format_ != TableFormat::csv || cells.find_first_of("=(|!") != std::string::npos) {
    const std::vector<std::string> texts = texts_in(cells);
    if (format_ != TableFormat::csv || std::ranges::any_of(texts, is_formula))
      return add({texts.begin(), texts.end()}, numbers);
  }
  bytes_.insert(bytes_.end(), cells.begin(), cells.end());
  end_row(numbers);
}

std::vector<std::string> TableWriter::texts_in(const std::string& cells) const {
  if (text_columns_ == 0) return {};
  const std::string padded = cells + std::string(kScanPadding, '\0');
  const Cells found =
      cells_of({padded.data(), cells.size()}, {.dialect = {.separator = ","}, .width = text_columns_ + 1});
  std::vector<std::string> texts;
  for (Index c = 0; c < text_columns_; ++c) texts.emplace_back(cell_at(found, c).text);
  return texts;
}

std::string TableWriter::inert_cell(std::string_view text) {
  if (!is_formula(text)) return csv_cell(text);
  ++formulas_;
  return csv_cell(fmt::format("'{}", text));
}

void TableWriter::append(std::string_view cell) {
  bytes_.insert(bytes_.end(), cell.begin(), cell.end());
  bytes_.push_back(format_ == TableFormat::csv ? ',' : ' ');
}

void TableWriter::end_row(std::span<const float> numbers, std::span<const std::string_view> last_texts) {
  if (format_ == TableFormat::parquet) {
    numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
  } else if (format_ == TableFormat::npy) {
    const auto* first = reinterpret_cast<const char*>(numbers.data());
    bytes_.insert(bytes_.end(), first, first + numbers.size_bytes());
  } else {
    NumberText buffer;
    for (const float number : numbers)
      append({buffer.data(), fmt::format_to(buffer.data(), FMT_COMPILE("{}"), number)});
    for (const std::string_view text : last_texts) append(inert_cell(text));
    bytes_.back() = '\n';
  }
  constexpr std::size_t kMostWaiting = 1 << 18;
  if (world_.size() == 1 && bytes_.size() + numbers_.size() > kMostWaiting) flush();
}

void TableWriter::flush() {
  if (names_) names_->flush();
  if (format_ == TableFormat::parquet) {
    const std::vector<std::string> texts = world_.gather(std::exchange(texts_, {}));
    const std::vector<float> numbers = world_.gather(std::exchange(numbers_, {}));
    world_.on_first_rank([&] { parquet_->write(texts, numbers); });
  } else {
    const std::vector<char> bytes = world_.gather(std::exchange(bytes_, {}));
    world_.on_first_rank([&] { file_->write({bytes.data(), bytes.size()}); });
  }
}

void TableWriter::finish() {
  flush();
  if (names_) names_->finish();
  world_.on_first_rank([&] {
    if (parquet_) parquet_->finish();
    file_->finish();
  });
  if (const Index formulas = world_.sum(formulas_); formulas > 0 && world_.rank() == 0)
    say(fmt::format(
        "{} text(s) that a spreadsheet would run as a formula got a leading '; Parquet keeps all bytes",
        formulas));
}

}  // namespace shardgrad::detail
