#include "shardgrad/io/sources/text/text_source.h"

#include <algorithm>
#include <set>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/files/decode.h"
#include "shardgrad/io/files/paths.h"

namespace shardgrad::detail {
namespace {

TextLayout to_remember(const Layout& layout, const ReadHints& hints) {
  TextLayout kept = hints.layout;
  if (!kept.header) kept.header = hints.earlier.header;
  kept.quoting = layout.dialect.quoting;
  if (!layout.dialect.sparse()) kept.separator = {layout.dialect.separator};
  if (layout.dialect.pads_rows) kept.pad_rows = YesNo::yes;
  if (layout.dialect.sparse()) kept.label_weights = layout.has_label_weights ? YesNo::yes : YesNo::no;
  return kept;
}

Part part_of(const TextFile& file, const ReadHints& hints) {
  const Layout& layout = file.layout;
  Part part{.name = file.input.path(),
            .format = layout.format,
            .width = layout.width + std::ssize(layout.folder_cells),
            .names = layout.names,
            .guesses_padding = layout.dialect.pads_rows && !hints.layout.pad_rows,
            .layout = to_remember(layout, hints)};
  for (const FolderColumn& column : layout.folder_cells) {
    part.added_names.push_back(column.name);
    if (!layout.names.empty()) part.names.push_back(column.name);
  }
  return part;
}

}  // namespace

TextSource::TextSource(const Communicator& communicator, const std::vector<std::string>& paths,
                       ReadHints hints) {
  std::vector<InputFile> opened = open_decoded(communicator, paths, Content::text);
  Index bytes = 0;
  communicator.together([&] {
    for (std::size_t i = 0; i < paths.size(); ++i) {
      check_stop();
      const Layout layout = detect_layout(opened[i].open(), paths[i], hints);
      const Index size = opened[i].size();
      if (layout.data_offset >= size) continue;
      if (files_.empty()) {
        hints.names.insert(hints.names.end(), layout.names.begin(), layout.names.end());
        hints.width = layout.width + std::ssize(layout.folder_cells);
        hints.label_cell = -1;
        hints.earlier = to_remember(layout, hints);
        if (!hints.earlier_had_header) hints.earlier_had_header = !layout.names.empty();
      }
      files_.push_back({std::move(opened[i]), layout, bytes});
      bytes += size;
    }
  });
  require_same_data(communicator, bytes, paths.front());

  index_ = index_text(communicator, files_, hints);
  communicator.together([&] {
    for (const TextFile& file : files_) {
      const File::Stamp now = file.input.current_stamp();
      if (now != file.input.first_stamp() && now.size <= file.input.size()) file.input.fail_changed();
    }
  });
  if (index_.records == 0)
    fail<InputError>("{} is empty: it holds no rows of data{}", paths.front(),
                     paths.size() == 1 ? "" : ", and neither do the other files");
  for (std::size_t f = 0; f < files_.size(); ++f) {
    parts_.push_back(part_of(files_[f], hints));
    parts_.back().fingerprint = index_.fingerprints[f];
  }
}

std::vector<TextSource::Extent> TextSource::extents_of(RowRange range) const {
  std::vector<Extent> extents;
  if (range.begin >= range.end) return extents;
  const Index begin = index_.starts[range.begin / index_.stride];
  const Index end = index_.starts[(range.end + index_.stride - 1) / index_.stride];
  auto file = std::ranges::upper_bound(files_, begin, {}, &TextFile::start) - 1;
  for (; file != files_.end() && file->start < end; ++file) {
    const Extent extent{static_cast<std::uint32_t>(file - files_.begin()),
                        std::max(begin - file->start, file->layout.data_offset),
                        std::min(end - file->start, file->input.size())};
    if (extent.begin < extent.end) extents.push_back(extent);
  }
  return extents;
}

void TextSource::read(std::span<const RowRange> ranges, RowBuffer& buffer) const {
  Index size = kScanPadding;
  for (const RowRange& range : ranges) {
    if (range.begin < range.end)
      size += index_.starts[(range.end + index_.stride - 1) / index_.stride] -
              index_.starts[range.begin / index_.stride];
  }
  char* bytes = buffer.reset(size);
  for (const RowRange& range : ranges) {
    if (range.begin < range.end) bytes = read_range(range, bytes, buffer.rows);
  }
  // After reading, so that a change that these rows may have caught is seen.
  std::set<std::uint32_t> checked;
  for (std::size_t i = 0; i < buffer.rows.size(); ++i) {
    const std::uint32_t file = buffer.rows[i].part;
    if ((i == 0 || file != buffer.rows[i - 1].part) && checked.insert(file).second) require_unchanged(file);
  }
}

// A file that was only touched, or added to, may still be read.
void TextSource::require_unchanged(std::uint32_t file) const {
  const InputFile& input = files_[file].input;
  if (input.current_stamp() == input.first_stamp()) return;
  const std::scoped_lock lock(verifying_);
  const File::Stamp now = input.current_stamp();
  Verified& verified = verified_.try_emplace(file, Verified{input.first_stamp()}).first->second;
  if (now == verified.stamp) return;
  if (now.size > verified.stamp.size && std::chrono::steady_clock::now() < verified.next_scan) {
    verified.is_put_off = true;
  } else {
    scan_again(file, verified);
  }
}

void TextSource::scan_again(std::uint32_t file, Verified& verified) const {
  // So that a log that keeps growing costs at most a tenth of the time.
  constexpr int kRestPerScan = 9;
  const InputFile& input = files_[file].input;
  const File::Stamp stamp = input.current_stamp();
  const auto start = std::chrono::steady_clock::now();
  if (fingerprint_of(files_[file]) != index_.fingerprints[file]) input.fail_changed();
  const auto end = std::chrono::steady_clock::now();
  verified = {stamp, stamp.size > verified.stamp.size ? end + kRestPerScan * (end - start) : end};
}

void TextSource::confirm_reads() const {
  const std::scoped_lock lock(verifying_);
  for (auto& [file, verified] : verified_) {
    if (verified.is_put_off) scan_again(file, verified);
  }
}

char* TextSource::read_range(RowRange range, char* bytes, std::vector<Row>& rows) const {
  const std::vector<Extent> extents = extents_of(range);
  Index number = range.begin / index_.stride * index_.stride;
  for (const Extent& extent : extents) {
    const Dialect& dialect = files_[extent.file].layout.dialect;
    char* const end = bytes + (extent.end - extent.begin);
    const InputFile& input = files_[extent.file].input;
    if (input.open().read_some(extent.begin, bytes, end - bytes) < end - bytes) input.fail_changed();
    for (const char* at = bytes; at < end && number < range.end;) {
      const std::string_view text(at, record_end(at, end, true, dialect).at);
      if (!is_blank(text, dialect)) {
        if (number >= range.begin)
          rows.push_back({at, static_cast<std::uint32_t>(text.size()), extent.file, number,
                          extent.begin + (at - bytes)});
        ++number;
      }
      at += text.size() + 1;
    }
    bytes = end;
  }
  if (number != range.end) files_[extents.back().file].input.fail_changed();
  return bytes;
}

void TextSource::read_ahead(RowRange range) const {
  range.end = std::min(range.end, size());
  for (const Extent& extent : extents_of(range))
    files_[extent.file].input.open().will_read(extent.begin, extent.end - extent.begin);
}

std::string TextSource::place_of(const Row& row) const {
  const TextFile& source = files_[row.part];
  return fmt::format("{}, line {}", source.input.path(), line_of(source.input.open(), row.offset));
}

}  // namespace shardgrad::detail
