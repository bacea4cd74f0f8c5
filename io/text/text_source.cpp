#include "shardgrad/io/text/text_source.h"

#include <algorithm>

#include "shardgrad/core/error.h"
#include "shardgrad/io/files/decode.h"

namespace shardgrad::detail {

Dataset::Dataset(const Communicator& communicator, const std::vector<std::string>& patterns,
                 LayoutHints hints, bool fingerprints) {
  std::vector<std::string> paths;
  communicator.together([&] { paths = expand_paths(patterns); });
  const auto require_agreement = [&](Index value) {
    if (communicator.min(value) == communicator.max(value)) return;
    fail<InputError>("the ranks see different data at {}; every node needs the same files", patterns.front());
  };
  require_agreement(std::ssize(paths));
  std::vector<File> opened = open_decoded(communicator, paths, Content::text);
  Index bytes = 0;
  communicator.together([&] {
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const Layout layout = detect_layout(opened[i], paths[i], hints);
      const Index size = opened[i].size();
      if (layout.data_offset >= size) continue;
      if (files_.empty()) {
        hints.names.insert(hints.names.end(), layout.names.begin(), layout.names.end());
        hints.width = layout.width;
      }
      files_.push_back({paths[i], std::move(opened[i]), layout, size, std::exchange(bytes, bytes + size)});
    }
  });
  require_agreement(bytes);
  build_index(communicator, fingerprints, hints.refuses_misquotes);
  starts_.push_back(bytes);
  if (size_ == 0)
    fail<InputError>("{} is empty: it holds no rows of data",
                     paths.size() == 1 ? paths.front() : patterns.front());
}

void Dataset::add_extents(RecordRange range, std::vector<Extent>& extents) const {
  const Index begin = starts_[range.begin / stride_], end = starts_[(range.end + stride_ - 1) / stride_];
  auto file = std::ranges::upper_bound(files_, begin, {}, &SourceFile::start) - 1;
  for (; file != files_.end() && file->start < end; ++file) {
    const Extent extent{static_cast<std::uint32_t>(file - files_.begin()),
                        std::max(begin - file->start, file->layout.data_offset),
                        std::min(end - file->start, file->size)};
    if (extent.begin < extent.end) extents.push_back(extent);
  }
}

void Dataset::read(std::span<const RecordRange> ranges, RecordBuffer& buffer) const {
  std::vector<Extent> extents;
  std::vector<std::size_t> range_ends;
  for (const RecordRange& range : ranges) {
    if (range.begin < range.end) add_extents(range, extents);
    range_ends.push_back(extents.size());
  }
  Index bytes = kScanPadding;
  for (const Extent& extent : extents) bytes += extent.end - extent.begin;
  if (std::ssize(buffer.text) < bytes) buffer.text = std::vector<char>(bytes + bytes / 8);
  buffer.records.clear();

  char* next = buffer.text.data();
  for (std::size_t r = 0, e = 0; r < ranges.size(); ++r) {
    const RecordRange range = ranges[r];
    if (range.begin >= range.end) continue;
    Index number = range.begin / stride_ * stride_;
    for (; e < range_ends[r]; ++e) {
      const SourceFile& source = files_[extents[e].file];
      const char* start = next;
      source.file.read(extents[e].begin, next, extents[e].end - extents[e].begin);
      next += extents[e].end - extents[e].begin;
      for (const char* at = start; at < next && number < range.end;) {
        const std::string_view text(at, record_end(at, next, true, source.layout.dialect).at);
        if (!is_blank(text, source.layout.dialect) && number++ >= range.begin) {
          buffer.records.push_back({at, static_cast<std::uint32_t>(text.size()), extents[e].file, number - 1,
                                    extents[e].begin + (at - start)});
        }
        at += text.size() + 1;
      }
    }
    if (number != range.end)
      fail<InputError>("{} has changed while it was being read", files_[extents[e - 1].file].path);
  }
}

void Dataset::read_ahead(RecordRange range) const {
  range.end = std::min(range.end, size_);
  std::vector<Extent> extents;
  if (range.begin < range.end) add_extents(range, extents);
  for (const Extent& extent : extents)
    files_[extent.file].file.will_read(extent.begin, extent.end - extent.begin);
}

std::string Dataset::place_of(const Record& record) const {
  const SourceFile& source = files_[record.file];
  return fmt::format("{}, line {}", source.path, line_of(source.file, record.offset));
}

}  // namespace shardgrad::detail
