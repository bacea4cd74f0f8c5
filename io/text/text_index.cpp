// The pass that finds where records start. Segments are scanned in parallel, each on the guess that its first
// line break ends a record. Where the segment before disproves that, since the break was inside quotes, the
// segment is scanned again.

#include <algorithm>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/text/text_source.h"

namespace shardgrad::detail {
namespace {

constexpr Index kSegmentBytes = Index{4} << 20;
// The stride doubles whenever the index passes this size, up to the largest.
constexpr Index kIndexEntries = Index{1} << 16;
constexpr Index kLargestStride = 256;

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

Index guess_first(const SourceFile& source, const Segment& segment) {
  if (segment.begin == source.layout.data_offset) return segment.begin;
  constexpr Index kStep = 4096;
  for (Index at = segment.begin - 1; at < segment.end; at += kStep) {
    if (const std::size_t found = source.file.read_text(at, kStep).find('\n'); found != std::string::npos)
      return at + static_cast<Index>(found) + 1;
  }
  return segment.end;
}

Scan scan_segment(const SourceFile& source, const Segment& segment, Index first, bool fingerprints,
                  std::vector<std::uint32_t>& offsets) {
  Scan scan{.first = first};
  offsets.clear();
  RecordCursor cursor(source.file, first, source.layout.dialect);
  try {
    for (Index offset = first; offset < segment.end; offset = cursor.offset()) {
      const std::optional<std::string_view> record = cursor.next();
      if (!record) break;
      if (is_blank(*record, source.layout.dialect)) continue;
      if (cursor.misquoted() && scan.misquoted < 0) scan.misquoted = offset;
      offsets.push_back(static_cast<std::uint32_t>(offset - segment.begin));
      if (fingerprints) scan.fingerprint += hash_text(*record, offset);
    }
  } catch (const RecordCursor::TooLong& line) {
    scan.too_long = line.offset;
  }
  scan.next = cursor.offset();
  scan.records = std::ssize(offsets);
  return scan;
}

[[noreturn]] void fail_misquoted(const SourceFile& source, Index offset) {
  RecordCursor cursor(source.file, offset, source.layout.dialect);
  const std::string_view record = cursor.next().value();
  const char* problem = CellSplitter().split(record, source.layout.dialect.separator);
  fail<InputError>("{}, line {}: {}, in {}", source.path, line_of(source.file, offset),
                   problem == nullptr ? "the file has changed while it was being read" : problem,
                   quote(record));
}

// Scans as many segments as all threads of all ranks can take at once.
class Round {
 public:
  Round(const Communicator& communicator, const std::vector<SourceFile>& files,
        std::span<const Segment> segments, Index per_rank, bool fingerprints)
      : communicator_(communicator),
        files_(&files),
        segments_(segments),
        per_rank_(per_rank),
        fingerprints_(fingerprints),
        mine_(std::clamp<Index>(std::ssize(segments) - communicator.rank() * per_rank, 0, per_rank)),
        offsets_(mine_.size()) {}

  // `next` is where the segment before the first left off.
  std::vector<Scan> run(Index next) {
    std::vector<Index> firsts(segments_.size(), -1);
    for (;;) {
      std::vector<Scan> scans = scan_from(firsts);
      bool settled = true;
      for (Index i = 0, expected = next; i < std::ssize(scans); expected = scans[i++].next) {
        const SourceFile& source = (*files_)[segments_[i].file];
        if (segments_[i].begin == source.layout.data_offset) expected = segments_[i].begin;
        firsts[i] = expected;
        settled = settled && scans[i].first == expected;
        // Nothing after a line that is too long can be scanned.
        if (settled && scans[i].too_long >= 0) return {scans.begin(), scans.begin() + i + 1};
      }
      if (settled) return scans;
    }
  }

  // Of a segment of this rank, or null.
  const std::vector<std::uint32_t>* offsets(Index segment) const {
    return segment / per_rank_ == communicator_.rank() ? &offsets_[segment % per_rank_] : nullptr;
  }

 private:
  std::vector<Scan> scan_from(const std::vector<Index>& firsts) {
    communicator_.together([&] {
      parallel_for(std::ssize(mine_), [&](Index i) {
        const Index number = communicator_.rank() * per_rank_ + i;
        const SourceFile& source = (*files_)[segments_[number].file];
        const Index first = firsts[number] < 0 ? guess_first(source, segments_[number]) : firsts[number];
        if (first != mine_[i].first)
          mine_[i] = scan_segment(source, segments_[number], first, fingerprints_, offsets_[i]);
      });
    });
    std::vector<Scan> all;
    for (const std::vector<Scan>& part : communicator_.all_gather(mine_))
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }

  Communicator communicator_;
  const std::vector<SourceFile>* files_;
  std::span<const Segment> segments_;
  Index per_rank_;
  bool fingerprints_;
  std::vector<Scan> mine_;
  std::vector<std::vector<std::uint32_t>> offsets_;
};

}  // namespace

void Dataset::build_index(const Communicator& communicator, bool fingerprints, bool refuses_misquotes) {
  std::vector<Segment> segments;
  for (std::uint32_t f = 0; f < files_.size(); ++f) {
    SourceFile& source = files_[f];
    for (Index at = source.layout.data_offset; at < source.size; at += kSegmentBytes) {
      segments.push_back({f, at, std::min(at + kSegmentBytes, source.size)});
    }
    for (const std::string& name : source.layout.names)
      source.fingerprint = hash_text(name, source.fingerprint);
  }
  const Index per_rank = 2 * communicator.max(thread_count()), per_round = per_rank * communicator.size();
  Index next = 0;
  for (Index first = 0; first < std::ssize(segments); first += per_round) {
    const auto taken = std::span(segments).subspan(first, std::min(per_round, std::ssize(segments) - first));
    Round round(communicator, files_, taken, per_rank, fingerprints);
    const std::vector<Scan> scans = round.run(next);
    next = scans.back().next;

    std::vector<Index> mine;
    for (Index i = 0; i < std::ssize(scans); size_ += scans[i++].records) {
      SourceFile& source = files_[taken[i].file];
      if (refuses_misquotes && scans[i].misquoted >= 0) fail_misquoted(source, scans[i].misquoted);
      if (scans[i].too_long >= 0) fail_too_long(source.file, source.path, scans[i].too_long);
      source.fingerprint += scans[i].fingerprint;
      const std::vector<std::uint32_t>* offsets = round.offsets(i);
      for (Index r = (stride_ - size_ % stride_) % stride_; offsets != nullptr && r < scans[i].records;
           r += stride_) {
        mine.push_back(source.start + taken[i].begin + (*offsets)[r]);
      }
    }
    for (const std::vector<Index>& part : communicator.all_gather(mine))
      starts_.insert(starts_.end(), part.begin(), part.end());
    for (; std::ssize(starts_) > kIndexEntries && stride_ < kLargestStride; stride_ *= 2) {
      for (std::size_t i = 0; i < starts_.size(); i += 2) starts_[i / 2] = starts_[i];
      starts_.resize((starts_.size() + 1) / 2);
    }
  }
}

}  // namespace shardgrad::detail
