#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "shardgrad/core/parallel.h"
#include "shardgrad/io/dataset.h"
#include "shardgrad/io/sources/cells.h"

namespace shardgrad::detail {

std::string_view to_string(FileFormat format);
constexpr bool is_sparse(FileFormat format) {
  return format == FileFormat::libsvm || format == FileFormat::libffm;
}

constexpr Index kCriteoNumeric = 13;
constexpr Index kCriteoColumns = 40;

/// What the user has said, or a schema knows, about data that is being opened. The rest is detected.
struct ReadHints {
  TextLayout layout;
  TextLayout earlier;  ///< how a model's training data was read, which decides where a file leaves doubt
  std::optional<bool> earlier_had_header;
  std::vector<std::string> names;  ///< that a header would hold
  /// Columns that folder names, such as country=US/, are to give if they can.
  std::vector<std::string> wanted;
  // A format that can skip columns reads only those that are `needed`, if that is known, and none that is
  // `ignored`.
  std::optional<std::vector<std::string>> needed;
  std::vector<std::string> ignored;
  /// A format that can also gives the exact bytes of these, in hexadecimal, as a column called
  /// `verbatim_name`.
  std::vector<std::string> verbatim;
  Index width = 0;        ///< that rows are expected to have
  Index label_cell = -1;  ///< where a row of that width has its label, if it may lack one
  bool needs_labels = true;
  bool has_binary_label = true;
  bool keeps_empty_rows = false;
  /// Whether a wrongly quoted row is an error as soon as the data is opened, and not only once it is encoded.
  bool refuses_misquotes = false;
  std::string left_out;  ///< a folder whose files are no data, even within one that is named

  /// These hints, with what the user has said in place of what was known.
  ReadHints overridden_by(const TextLayout& given) const;
  /// Asks for these columns too.
  void want(const std::vector<std::string>& columns);
};

inline std::string verbatim_name(std::string_view column) {
  return "Unnamed: bytes of " + std::string(column);
}

/// Consecutive rows that have the same cells, such as those of one file.
struct Part {
  std::string name;  ///< for messages
  FileFormat format = FileFormat::csv;
  Index width = 0;                          ///< cells in a row; 0 for a sparse format
  std::vector<std::string> names;           ///< of the cells; none without a header
  std::vector<std::size_t> list_cells;      ///< those whose type is a list of ids
  std::vector<std::size_t> vector_cells;    ///< and those of lists of floats
  std::vector<std::size_t> category_cells;  ///< and those of a frame's type for categories
  bool guesses_padding = false;             ///< short rows are padded, though the user has not asked for that
  std::uint64_t fingerprint = 0;            ///< of the contents
  std::vector<std::string> added_names;     ///< of the last cells, from the names of folders or side tables
  std::vector<std::string> join_keys;  ///< for each cell from a side table, the column that it is joined by
  TextLayout layout;  ///< what was given, and what was found that a later file may not show as plainly

  // Only of packed rows.
  std::size_t packed_width = 0;                   ///< the cells after these were not read
  std::vector<std::size_t> typed_cells;           ///< those that can hold a float, a time or a list
  std::map<std::size_t, std::string> unreadable;  ///< by cell: what it holds, as in "maps"
  std::optional<Index> most_list_entries;  ///< in all rows that are encoded together; later rows are bad
  std::vector<std::size_t> shared_cells;   ///< those that are the same in all rows
  std::vector<std::string> arrow_formats;  ///< by cell: its type, or empty if it had none
};

/// A row that has been read, but not yet cut into cells. Shuffling moves these.
struct Row {
  const char* bytes;  ///< what its source keeps of it in the buffer, if anything
  std::uint32_t size;
  std::uint32_t part;
  Index number;  ///< over all parts
  Index offset;  ///< where its source finds it again

  std::string_view view() const { return {bytes, size}; }
};

struct RowRange {
  Index begin;
  Index end;
};

/// Rows and the memory that holds them. Reusing one avoids allocation.
struct RowBuffer {
  std::vector<Row> rows;
  std::vector<char> bytes;

  /// Drops the rows, and returns memory for at least `size` bytes.
  char* reset(Index size) {
    if (std::ssize(bytes) < size) bytes = std::vector<char>(size + size / 8);
    rows.clear();
    return bytes.data();
  }
};

/// Rows by number, each of which gives typed cells. Every rank sees all rows. Threads may read together.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual Index size() const = 0;
  /// There is at least one part, and each has rows.
  virtual const std::vector<Part>& parts() const = 0;
  /// Where the parts' fingerprints do not cover all values: one for each column that was read, by its name in
  /// lower case.
  virtual std::map<std::string, std::uint64_t> column_fingerprints() const { return {}; }
  /// Shuffling keeps runs of this many rows together until they are read. It is part of the order of
  /// examples, so sources with the same grain give the same model.
  virtual Index grain() const;

  /// Replaces the buffer's contents with the rows of `ranges`, in that order. They are as they were when the
  /// source was opened, or else this or `confirm_reads` throws.
  virtual void read(std::span<const RowRange> ranges, RowBuffer& buffer) const = 0;
  /// Makes the checks that `read` has put off. Call it before keeping what was made of the rows.
  virtual void confirm_reads() const {}
  /// Says that these will be read soon.
  virtual void read_ahead(RowRange /*range*/) const {}
  /// Cuts a row into as many cells as its part has. They are valid until the next call on this thread.
  virtual Cells cells(const Row& row) const = 0;
  /// Names a row for a message, as in "clicks.csv, line 12". It needs none of the row's bytes.
  virtual std::string place_of(const Row& row) const;
};

/// A collective that throws unless all ranks have the same `measure` of the data at `place`.
void require_same_data(const Communicator& world, Index measure, const std::string& place);

/// `Source::read` for rows that need nothing but their numbers.
void list_rows(std::span<const RowRange> ranges, RowBuffer& buffer);

/// From 16 to 256 rows: the smallest power of two that cuts so many rows into at most 65,536 runs.
Index usual_grain(Index rows);

/// Reads the rows of `range` a few thousand at a time, for as long as `visit` returns true.
void scan_rows(const Source& source, RowRange range, const std::function<bool(std::span<const Row>)>& visit);

/// Which rows stand for the data in a model's initial values. A run in file order takes the first, so that it
/// is the same whatever follows them.
enum class StartRows : std::uint8_t { evenly_spaced, first };

/// The rows in one run of a sample: enough to be worth a read, and few enough to reach all over the data.
constexpr Index kSampleRunRows = 16;

/// The rows from which inference, checks and profiles learn about some data: evenly spaced runs, which are
/// all rows of small data. They are the same on every rank, and are read once unless they are very long.
class RowSample {
 public:
  static constexpr Index kMostRows = 16'384;

  /// The source must outlive the sample.
  explicit RowSample(const Source& source);

  const Source& source() const { return *source_; }
  /// Visits the runs in order, or evenly spaced ones among them that hold about `most_rows` rows. More
  /// rows than the sample has are read from the source, and not kept.
  void for_each_run(const std::function<void(std::span<const Row>)>& visit,
                    Index most_rows = kMostRows) const;
  /// The same for work that threads can share: `make` gives something of each run, and `take` gets those in
  /// order.
  template <class Make, class Take>
  void map_runs(const Make& make, const Take& take, Index most_rows) const {
    constexpr Index kRunsAtOnce = 512;
    const Index count = runs_taken(most_rows);
    std::vector<decltype(make(std::span<const Row>()))> made(std::min(count, kRunsAtOnce));
    for (Index first = 0; first < count; first += kRunsAtOnce) {
      const Index some = std::min(count - first, kRunsAtOnce);
      parallel_for(some, [&](Index i) {
        RowBuffer buffer;
        made[i] = make(taken_run(first + i, count, buffer));
      });
      for (Index i = 0; i < some; ++i) take(made[i]);
    }
  }

 private:
  static Index runs_in(Index rows) { return (rows + kSampleRunRows - 1) / kSampleRunRows; }
  Index runs_taken(Index most_rows) const;
  std::span<const Row> taken_run(Index i, Index taken, RowBuffer& buffer) const;
  void read_run(Index run, Index runs, RowBuffer& buffer) const;

  const Source* source_;
  Index runs_;
  std::vector<RowBuffer> kept_;  // the first runs
};

}  // namespace shardgrad::detail
