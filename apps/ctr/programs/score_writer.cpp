#include "shardgrad/apps/ctr/programs/score_writer.h"

#include <charconv>
#include <set>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/sources/text/layout.h"

namespace shardgrad::ctr::detail {
namespace {

std::string csv_header(std::vector<std::string> names, const std::vector<std::string>& outputs) {
  names.insert(names.end(), outputs.begin(), outputs.end());
  std::ranges::transform(names, names.begin(), csv_cell);
  return joined(names, ",") + "\n";
}

std::vector<char> as_lines(const ScoredRows& rows) {
  std::vector<char> text;
  const std::size_t outputs = rows.outputs.size();
  for (std::size_t row = 0; row < rows.scores.size() / outputs; ++row) {
    if (!rows.copies.empty()) text.insert(text.end(), rows.copies[row].begin(), rows.copies[row].end());
    for (std::size_t i = 0; i < outputs; ++i)
      fmt::format_to(std::back_inserter(text), "{}{}", rows.scores[row * outputs + i],
                     i + 1 < outputs ? ',' : '\n');
  }
  return text;
}

// Empty unless all parts agree on it.
std::string arrow_format_of(const Source& data, const std::string& column) {
  std::set<std::string> formats;
  for (const Part& part : data.parts()) {
    const auto cell = std::ranges::find_if(part.names, std::bind_front(same_name, column));
    formats.insert(part.arrow_formats.empty() ? "" : part.arrow_formats.at(cell - part.names.begin()));
  }
  formats.erase("n");
  return formats.size() == 1 ? *formats.begin() : "";
}

// Each cell as its length and then its bytes.
std::vector<char> copied_cells(const ScoredRows& rows, std::size_t columns) {
  const Layout csv{.dialect = {.separator = ","}, .width = static_cast<Index>(columns) + 1};
  std::vector<char> bytes;
  for (std::string line : rows.copies) {
    line.append(kScanPadding, '\0');
    const Cells cells = cells_of({line.data(), line.size() - kScanPadding}, csv);
    for (std::size_t c = 0; c < columns; ++c) {
      const std::string_view text = cell_at(cells, c).text;
      fmt::format_to(std::back_inserter(bytes), "{}:{}", text.size(), text);
    }
  }
  return bytes;
}

std::vector<std::string> split_copied_cells(const std::vector<char>& bytes) {
  std::vector<std::string> cells;
  for (const char *at = bytes.data(), *end = at + bytes.size(); at < end;) {
    std::size_t size = 0;
    at = std::from_chars(at, end, size).ptr + 1;
    cells.emplace_back(at, size);
    at += size;
  }
  return cells;
}

template <class T>
std::vector<std::vector<T>> gathered_on_first_rank(std::vector<T> mine, const Communicator& world) {
  std::vector<std::vector<T>> outgoing(world.size()), shares;
  outgoing[0] = std::move(mine);
  world.all_to_all(outgoing, shares);
  return shares;
}

}  // namespace

ScoreWriter::ScoreWriter(const std::string& path, std::vector<std::string> copied, const Communicator& world)
    : is_parquet_(lower(path).ends_with(".parquet")), copied_(std::move(copied)), world_(world) {
  on_first_rank([&] { file_.emplace(path); });
}

void ScoreWriter::start(const Source& data, const Network& network) {
  std::vector<std::string> outputs;
  for (const Network::OutputInfo& output : network.outputs()) outputs.push_back(output.name);
  on_first_rank([&] {
    if (is_parquet_) {
      std::vector<ParquetWriter::Copied> columns;
      for (const std::string& name : copied_) columns.push_back({name, arrow_format_of(data, name)});
      parquet_ =
          make_parquet_writer(columns, outputs, [this](std::string_view bytes) { file_->write(bytes); });
    } else if (!copied_.empty()) {
      file_->write(csv_header(copied_, outputs));
    }
  });
}

void ScoreWriter::write(const ScoredRows& rows) {
  if (is_parquet_) {
    write_parquet(rows);
  } else {
    write_text(rows);
  }
  if (!rows.is_last) return;
  on_first_rank([&] {
    if (parquet_) parquet_->finish();
    file_->finish();
  });
}

void ScoreWriter::write_text(const ScoredRows& rows) {
  const std::vector<std::vector<char>> shares = gathered_on_first_rank(as_lines(rows), world_);
  on_first_rank([&] {
    for (const std::vector<char>& share : shares) file_->write({share.data(), share.size()});
  });
}

void ScoreWriter::write_parquet(const ScoredRows& rows) {
  const std::vector<std::vector<char>> copies =
      gathered_on_first_rank(copied_cells(rows, copied_.size()), world_);
  const std::vector<std::vector<float>> scores = gathered_on_first_rank(rows.scores, world_);
  on_first_rank([&] {
    for (int rank = 0; rank < world_.size(); ++rank)
      parquet_->write(split_copied_cells(copies[rank]), scores[rank]);
  });
}

void ScoreWriter::on_first_rank(const std::function<void()>& work) const {
  world_.on_first_rank([&] { work(); });
}

}  // namespace shardgrad::ctr::detail
