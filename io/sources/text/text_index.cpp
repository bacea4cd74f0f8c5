// The pass that finds where records start. Segments are scanned in parallel, each on the guess that its first
// line break ends a record. Where the segment before disproves that, since the break was inside quotes, the
// segment is scanned again.

#include "shardgrad/io/sources/text/text_index.h"

#include <algorithm>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/io/sources/text/splitter.h"

namespace shardgrad::detail {
namespace {

constexpr Index kSegmentBytes = Index{4} << 20;

struct Segment {
  std::uint32_t file;
  Index begin, end;
};

// The records that start in a segment, given that one starts at `first`.
struct Scan {
  Index first = -1;
  Index next = 0;  // the start of the first record after them
  Index records = 0;
  Index too_long = -1, misquoted = -1;  // the first such record
  std::uint64_t fingerprint = 0;
};

Index guess_first(const TextFile& source, const Segment& segment) {
  if (segment.begin == source.layout.data_offset) return segment.begin;
  constexpr Index kStep = 4096;
  const File file = source.input.open();
  for (Index at = segment.begin - 1; at < segment.end; at += kStep) {
    if (const std::size_t found = file.read_text(at, kStep).find('\n'); found != std::string::npos)
      return at + static_cast<Index>(found) + 1;
  }
  return segment.end;
}

Scan scan_segment(const TextFile& source, const Segment& segment, Index first,
                  std::vector<std::uint32_t>& offsets) {
  Scan scan{.first = first};
  offsets.clear();
  const File file = source.input.open();
  RecordCursor cursor(file, first, source.layout.dialect);
  try {
    for (Index offset = first; offset < segment.end; offset = cursor.offset()) {
      const std::optional<std::string_view> record = cursor.next();
      if (!record) break;
      if (is_blank(*record, source.layout.dialect)) continue;
      if (cursor.misquoted() && scan.misquoted < 0) scan.misquoted = offset;
      offsets.push_back(static_cast<std::uint32_t>(offset - segment.begin));
      scan.fingerprint += hash_text(*record, offset);
    }
  } catch (const RecordCursor::TooLong& line) {
    scan.too_long = line.offset;
  }
  scan.next = cursor.offset();
  scan.records = std::ssize(offsets);
  return scan;
}

[[noreturn]] void fail_misquoted(const TextFile& source, Index offset) {
  const File file = source.input.open();
  RecordCursor cursor(file, offset, source.layout.dialect);
  const std::string_view record = cursor.next().value();
  const Dialect& dialect = source.layout.dialect;
  const char* problem = CellSplitter().split(record, dialect, dialect.quoting);
  fail<InputError>(
      "{}, line {}: {}, in {}", source.input.path(), line_of(file, offset),
      problem == nullptr ? "the file has changed while it was being read" : format_advice(problem, {}),
      quote(record));
}

// Scans as many segments as all threads of all ranks can take at once.
class Round {
 public:
  Round(const Communicator& communicator, const std::vector<TextFile>& files,
        std::span<const Segment> segments, Index per_rank)
      : communicator_(communicator),
        files_(&files),
        segments_(segments),
        per_rank_(per_rank),
        mine_(std::clamp<Index>(std::ssize(segments) - communicator.rank() * per_rank, 0, per_rank)),
        offsets_(mine_.size()) {}

  // `next` is where the segment before the first left off.
  std::vector<Scan> run(Index next) {
    std::vector<Index> firsts(segments_.size(), -1);
    for (;;) {
      std::vector<Scan> scans = scan_from(firsts);
      bool settled = true;
      for (Index i = 0; i < std::ssize(scans); ++i) {
        Index expected = i == 0 ? next : scans[i - 1].next;
        const TextFile& source = (*files_)[segments_[i].file];
        if (segments_[i].begin == source.layout.data_offset) expected = segments_[i].begin;
        firsts[i] = expected;
        settled = settled && scans[i].first == expected;
        // Nothing after a line that is too long can be scanned.
        if (settled && scans[i].too_long >= 0) return {scans.begin(), scans.begin() + i + 1};
      }
      if (settled) return scans;
    }
  }

  // Where the records of a segment start, or null if another rank has scanned it.
  const std::vector<std::uint32_t>* offsets(Index segment) const {
    return segment / per_rank_ == communicator_.rank() ? &offsets_[segment % per_rank_] : nullptr;
  }

 private:
  std::vector<Scan> scan_from(const std::vector<Index>& firsts) {
    communicator_.together([&] {
      check_stop();
      parallel_for(std::ssize(mine_), [&](Index i) {
        const Index number = communicator_.rank() * per_rank_ + i;
        const TextFile& source = (*files_)[segments_[number].file];
        const Index first = firsts[number] < 0 ? guess_first(source, segments_[number]) : firsts[number];
        if (first != mine_[i].first) mine_[i] = scan_segment(source, segments_[number], first, offsets_[i]);
      });
    });
    std::vector<Scan> all;
    for (const std::vector<Scan>& part : communicator_.all_gather(mine_))
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }

  Communicator communicator_;
  const std::vector<TextFile>* files_;
  std::span<const Segment> segments_;
  Index per_rank_;
  std::vector<Scan> mine_;
  std::vector<std::vector<std::uint32_t>> offsets_;
};

std::vector<Segment> segments_of(const std::vector<TextFile>& files) {
  std::vector<Segment> segments;
  for (std::uint32_t f = 0; f < files.size(); ++f) {
    for (Index at = files[f].layout.data_offset; at < files[f].input.size(); at += kSegmentBytes)
      segments.push_back({f, at, std::min(at + kSegmentBytes, files[f].input.size())});
  }
  return segments;
}

std::uint64_t fingerprint_of_header(const Layout& layout) {
  std::uint64_t fingerprint = 0;
  for (const std::string& name : layout.names) fingerprint = hash_text(name, fingerprint);
  for (const FolderColumn& column : layout.folder_cells) fingerprint = hash_text(column.value, fingerprint);
  return fingerprint;
}

// Drops every other entry until the stride suits the records so far.
void thin_out(TextIndex& index) {
  for (; index.stride < usual_grain(index.records); index.stride *= 2) {
    for (std::size_t i = 0; i < index.starts.size(); i += 2) index.starts[i / 2] = index.starts[i];
    index.starts.resize((index.starts.size() + 1) / 2);
  }
}

}  // namespace

std::uint64_t fingerprint_of(const TextFile& file) {
  std::uint64_t fingerprint = fingerprint_of_header(file.layout);
  std::vector<std::uint32_t> offsets;
  for (Index first = file.layout.data_offset; first < file.input.size();) {
    const Scan scan =
        scan_segment(file, {0, first, std::min(first + kSegmentBytes, file.input.size())}, first, offsets);
    if (scan.next <= first) file.input.fail_changed();
    fingerprint += scan.fingerprint;
    first = scan.next;
  }
  return fingerprint;
}

TextIndex index_text(const Communicator& communicator, const std::vector<TextFile>& files,
                     const ReadHints& hints) {
  TextIndex index;
  for (const TextFile& source : files) index.fingerprints.push_back(fingerprint_of_header(source.layout));
  const std::vector<Segment> segments = segments_of(files);
  const Index per_rank = 2 * communicator.max(thread_count());
  const Index per_round = per_rank * communicator.size();
  Index next = 0;
  for (Index first = 0; first < std::ssize(segments); first += per_round) {
    const auto taken = std::span(segments).subspan(first, std::min(per_round, std::ssize(segments) - first));
    Round round(communicator, files, taken, per_rank);
    const std::vector<Scan> scans = round.run(next);
    next = scans.back().next;

    std::vector<Index> my_starts;
    for (Index i = 0; i < std::ssize(scans); ++i) {
      const Scan& scan = scans[i];
      const TextFile& source = files[taken[i].file];
      if (hints.refuses_misquotes && scan.misquoted >= 0) fail_misquoted(source, scan.misquoted);
      if (scan.too_long >= 0) fail_too_long(source.input.open(), source.input.path(), scan.too_long);
      if (const std::vector<std::uint32_t>* offsets = round.offsets(i)) {
        const Index first_indexed = (index.stride - index.records % index.stride) % index.stride;
        for (Index r = first_indexed; r < scan.records; r += index.stride)
          my_starts.push_back(source.start + taken[i].begin + (*offsets)[r]);
      }
      index.fingerprints[taken[i].file] += scan.fingerprint;
      index.records += scan.records;
    }
    for (const std::vector<Index>& part : communicator.all_gather(my_starts))
      index.starts.insert(index.starts.end(), part.begin(), part.end());
    thin_out(index);
  }
  index.starts.push_back(files.empty() ? 0 : files.back().start + files.back().input.size());
  return index;
}

}  // namespace shardgrad::detail
