#include "shardgrad/io/checkpoint/saved_parts.h"

#include <fnmatch.h>
#include <fstream>

#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/checkpoint/mapped_rows.h"
#include "shardgrad/io/checkpoint/part_file.h"
#include "shardgrad/io/checkpoint/quantize.h"
#include "shardgrad/io/files/decode.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::detail {
namespace {

// Part readers report damage, and nothing else, as InputError.
void read_together(const Communicator& communicator, const std::function<void()>& work) {
  try {
    communicator.together(work);
  } catch (const InputError& error) {
    throw DamagedCheckpoint(error.what());
  }
}

// Differs between any two checkpoints that are at `folder` in turn, since the manifest starts with its
// checksum.
std::string manifest_identity(const std::filesystem::path& folder) {
  const std::filesystem::path path = committed_folder(folder) / kManifestName;
  std::string start;
  std::getline(std::ifstream(path), start);
  return path.string() + start;
}

// Copies one variable's rows from one part into a table.
class RowLoader {
 public:
  RowLoader(std::function<PartReader()> open, const VariableEntry& saved, Table& table, bool training_state,
            bool with_usage)
      : open_(std::move(open)),
        saved_(&saved),
        table_(&table),
        datasets_(saved.row_datasets()),
        columns_(1 + (training_state ? saved.slots.size() : 0)),
        training_state_(training_state),
        with_usage_(with_usage) {}

  void load_fixed(const std::vector<Range>& stored) {
    const std::vector<Range> wanted = table_->local_ranges();
    Index start = 0;
    for (const Range& have : stored) {
      auto want = std::ranges::upper_bound(wanted, have.first, {},
                                           [](const Range& range) { return range.first + range.count; });
      for (; want != wanted.end() && want->first < have.first + have.count; ++want) {
        const Index first = std::max(have.first, want->first),
                    end = std::min(have.first + have.count, want->first + want->count);
        load_rows(start + first - have.first, end - first, first);
      }
      start += have.count;
    }
  }

  // This rank's sectors are consecutive, and so are their rows in the part.
  void load_dynamic(const std::vector<Range>& stored, bool is_increment) {
    replaces_ = is_increment;
    const std::vector<Range> wanted = table_->local_ranges();
    if (wanted.empty()) return;
    const bool with_sketch = training_state_ && saved_->sketch && table_->sketch_bytes() > 0;
    Index rows_before = 0, rows = 0;
    for (Index i = 0; i < std::ssize(stored); ++i) {
      const Range& sector = stored[i];
      if (sector.first < wanted.front().first) {
        rows_before += sector.count;
      } else if (sector.first <= wanted.back().first) {
        rows += sector.count;
        table_->reserve(sector);
        if (with_sketch)
          reader().read(saved_->path("state/sketch"), i * table_->sketch_bytes(), table_->sketch_of(sector));
      }
    }
    load_rows(rows_before, rows, 0);
  }

 private:
  PartReader& reader() { return reader_ ? *reader_ : reader_.emplace(open_()); }

  Tensor read(const DatasetEntry& dataset, Index first, Index count) {
    Tensor rows = Tensor::empty({count, dataset.row_shape.size()}, dataset.type.dtype);
    std::vector<std::byte> levels(dataset.type.is_int8 ? rows.size() : 0);
    reader().read(dataset.path, first * dataset.row_bytes(),
                  dataset.type.is_int8 ? std::span(levels) : std::span(rows.bytes(), rows.byte_size()));
    if (dataset.type.is_int8)
      dequantize(levels.data(), read(datasets_.back(), first, count).bytes(), count, rows.shape()[1],
                 rows.data<float>());
    return rows;
  }

  void load_rows(Index first, Index count, Index first_id) {
    for (Index done = 0, step = piece_rows_of(*table_); done < count; done += step) {
      const Index rows = std::min(step, count - done);
      Piece piece{.ids = saved_->dynamic() ? read(datasets_[1 + saved_->slots.size()], first + done, rows)
                                           : consecutive_ids(first_id + done, rows)};
      for (std::size_t c = 0; c < columns_; ++c)
        piece.columns.push_back(read(datasets_[c], first + done, rows));
      if (with_usage_) piece.usage = read(datasets_.back(), first + done, rows);
      replaces_ ? table_->replace(piece) : table_->load(piece);
    }
  }

  std::function<PartReader()> open_;
  const VariableEntry* saved_;
  Table* table_;
  std::vector<DatasetEntry> datasets_;
  std::size_t columns_;
  bool training_state_, with_usage_, replaces_ = false;
  std::optional<PartReader> reader_;
};

}  // namespace

std::string usage_name(Usage usage) {
  if (usage == Usage::none) return "";
  return usage == Usage::count ? "count" : "step";
}

bool is_checkpoint_file(const std::string& name) {
  return name == kManifestName || (name.starts_with("part-") && name.ends_with(".h5"));
}

void require_replaceable(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder)) return;
  const auto is_ours = [](const std::filesystem::directory_entry& entry) {
    return is_stray_file(entry) || is_checkpoint_file(entry.path().filename());
  };
  if (std::filesystem::is_directory(folder) && std::all_of(std::filesystem::directory_iterator(folder),
                                                           std::filesystem::directory_iterator(), is_ours))
    return;
  fail<InputError>("{} exists and holds more than a checkpoint, so it is not replaced; move the other files",
                   folder.string());
}

bool is_selected(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

SavedParts::SavedParts(const std::filesystem::path& folder, Communicator communicator)
    : communicator_(std::move(communicator)) {
  const CallName call("opening a checkpoint");
  // A folder that is replaced halfway through opening looks damaged, and is simply opened again.
  for (std::string before = communicator_.broadcast(manifest_identity(folder));;) {
    try {
      open(folder);
      return;
    } catch (const InputError&) {
      const std::string now = communicator_.broadcast(manifest_identity(folder));
      if (now == before) throw;
      before = now;
    }
  }
}

PartReader SavedParts::reader_of(std::size_t part) const {
  return {folder_, manifest_.parts[part], part < files_.size() ? files_[part] : File()};
}

void SavedParts::open(const std::filesystem::path& folder) {
  std::string text, place;
  Index damaged = 0;
  communicator_.on_first_rank([&] {
    place = committed_folder(folder);
    try {
      text = read_manifest(place);
    } catch (const DamagedCheckpoint& error) {
      damaged = 1;
      text = error.what();
    }
  });
  folder_ = communicator_.broadcast(place);
  text = communicator_.broadcast(text);
  if (communicator_.sum(damaged) > 0) throw DamagedCheckpoint(text);
  manifest_ = Manifest::from_json(text);
  files_.clear();
  read_together(communicator_, [&] {
    const Index kept = std::min(std::ssize(manifest_.parts), most_files_kept_open());
    for (Index p = 0; p < kept; ++p) files_.push_back(reader_of(p).file());
    for (std::size_t p = communicator_.rank(); p < manifest_.parts.size(); p += communicator_.size())
      reader_of(p).check_frame();
  });
}

void SavedParts::fill(Table& table, const VariableEntry& saved, bool training_state) const {
  // The step of a row's last use means nothing in a store that is at another step.
  const bool with_usage = training_state && !saved.usage.empty() &&
                          saved.usage == usage_name(table.usage()) &&
                          (saved.usage != "step" || table.about.context->step == manifest_.step);
  read_together(table.communicator(), [&] {
    table.reset();
    for (std::size_t s = 0; training_state && s < saved.slots.size(); ++s) table.ensure_slot(saved.slots[s]);
    for (std::size_t p = 0; p < manifest_.parts.size(); ++p) {
      const PartEntry& part = manifest_.parts[p];
      const auto ranges = part.ranges.find(saved.name);
      if (ranges == part.ranges.end()) continue;
      RowLoader loader([&] { return reader_of(p); }, saved, table, training_state, with_usage);
      if (saved.dynamic()) {
        loader.load_dynamic(ranges->second, part.is_increment);
      } else {
        loader.load_fixed(ranges->second);
      }
    }
  });
  table.finish_loading(with_usage ? UsageIs::known : UsageIs::to_guess);
}

// Format 1 did not promise an order of keys. Mapped files must stay open.
bool SavedParts::can_be_mapped() const {
  const bool has_all_open = communicator_.min(std::ssize(files_)) == std::ssize(manifest_.parts);
  return has_all_open && manifest_.version > 1 &&
         std::ranges::none_of(manifest_.parts, &PartEntry::is_increment);
}

void SavedParts::map(Table& table, const VariableEntry& saved) const {
  // Checking so many values at once takes a millisecond or two, and shows damage sooner.
  constexpr Index kMostValuesCheckedAtOnce = Index{1} << 18;
  table.communicator().together([&] {
    table.reset();
    table.mapped = map_rows(table, saved, manifest_, folder_, files_);
    if (saved.shape.size() <= kMostValuesCheckedAtOnce) table.for_each_piece({}, [](const Piece&) {});
  });
}

void SavedParts::verify() const {
  read_together(communicator_, [&] {
    for (std::size_t p = communicator_.rank(); p < manifest_.parts.size(); p += communicator_.size())
      reader_of(p).check_values();
  });
}

}  // namespace shardgrad::detail
