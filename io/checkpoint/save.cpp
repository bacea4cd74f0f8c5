#include "shardgrad/io/checkpoint/save.h"

#include <random>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/checkpoint/part_file.h"
#include "shardgrad/io/checkpoint/quantize.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad {
namespace detail {
namespace {

namespace fs = std::filesystem;

struct Chosen {
  const Table* table;
  VariableEntry entry;
  std::vector<Range> ranges;  // that this rank writes
  std::uint32_t since = 0;    // as in a `PieceScan`

  Index rows() const {
    Index sum = 0;
    for (const Range& range : ranges) sum += range.count;
    return sum;
  }
};

Chosen describe(const Table& table, const SaveOptions& options) {
  const Table::Description& about = table.about;
  Chosen chosen{&table,
                {.name = options.rename ? options.rename(about.name) : about.name,
                 .kind = table.is_dynamic()      ? "dynamic"
                         : table.is_replicated() ? "replicated"
                                                 : "sharded",
                 .shape = about.shape,
                 .dtype = about.dtype,
                 .trainable = about.trainable}};
  if (!table.is_replicated() || table.communicator().rank() == 0) chosen.ranges = table.local_ranges();
  VariableEntry& entry = chosen.entry;
  if (options.training_state) entry.slots = table.slots();
  // In a narrower row the scale would take most of what is saved. Those of statistics are such rows.
  entry.is_quantized = options.quantize && !options.training_state && !table.is_replicated() &&
                       about.dtype == DType::float32 && table.width() > Index{sizeof(float)};
  if (!table.is_dynamic()) return chosen;

  entry.shape = about.shape.with(0, table.communicator().sum(chosen.rows()));
  entry.key_type = about.key_type;
  if (about.default_row.defined())
    entry.default_row = about.default_row.cast(DType::float64).to_vector<double>();
  if (options.training_state) entry.usage = usage_name(table.usage());
  entry.sketch = options.training_state && table.sketch_bytes() > 0;
  return chosen;
}

std::vector<Chosen> choose(const VariableStore& store, const SaveOptions& options) {
  std::vector<Chosen> all;
  for (const std::string& pattern : options.only) {
    if (std::ranges::none_of(store.variables(), [&](const AnyVariable& variable) {
          return is_selected({pattern}, variable.name());
        })) {
      fail<InputError>("no variable matches '{}'", pattern);
    }
  }
  for (const auto& table : store.state()->tables) {
    if (!is_selected(options.only, table->about.name)) continue;
    Chosen chosen = describe(*table, options);
    if (std::ranges::any_of(all,
                            [&](const Chosen& other) { return other.entry.name == chosen.entry.name; })) {
      fail("two variables would be saved as '{}'", chosen.entry.name);
    }
    all.push_back(std::move(chosen));
  }
  return all;
}

std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {tensor.bytes(), static_cast<std::size_t>(tensor.byte_size())};
}

// A collective, of all ranks' rows.
Index bytes_of(const std::vector<Chosen>& variables, const Communicator& communicator) {
  Index bytes = 0;
  for (const Chosen& chosen : variables) {
    for (const DatasetEntry& dataset : chosen.entry.row_datasets())
      bytes += chosen.rows() * dataset.row_bytes();
  }
  return communicator.sum(bytes);
}

// A collective that narrows the hash tables to their changes, where those are known.
std::vector<Chosen> changes_since(const EarlierSave& earlier, std::vector<Chosen> variables) {
  for (Chosen& chosen : variables) {
    const std::vector<VariableEntry>& before = earlier.manifest.variables;
    const auto old = std::ranges::find(before, chosen.entry.name, &VariableEntry::name);
    const bool is_known = old != before.end() && old->slots.size() == chosen.entry.slots.size() &&
                          old->sketch == chosen.entry.sketch &&
                          chosen.table->knows_changes_since(earlier.revision);
    if (!chosen.entry.dynamic() || chosen.table->communicator().min(is_known ? 1 : 0) == 0) continue;
    chosen.since = earlier.revision;
    chosen.ranges = chosen.table->changed_ranges(chosen.since);
  }
  return variables;
}

// Links the earlier parts that the changes need into `folder`. Returns none if the checkpoint had better be
// whole: with so many stale bytes or files that a restore would be slow, or where links cannot be made.
std::vector<PartEntry> take_over(const EarlierSave& earlier, const std::vector<Chosen>& changes,
                                 Index most_bytes, std::size_t most_parts, const fs::path& folder) {
  std::vector<PartEntry> parts = earlier.manifest.parts;
  for (PartEntry& part : parts) {
    for (const Chosen& chosen : changes) {
      if (chosen.since == 0) part.ranges.erase(chosen.entry.name);
    }
    most_bytes -= part.size;
  }
  if (most_bytes < 0 || parts.size() > most_parts) return {};
  std::error_code error;
  for (const PartEntry& part : parts) {
    if (!error) fs::create_hard_link(earlier.folder / part.file, folder / part.file, error);
    // Damage to a part must not pass into later checkpoints.
    if (!error && (std::cmp_not_equal(fs::file_size(folder / part.file, error), part.size) ||
                   fs::last_write_time(folder / part.file, error) != earlier.written_at.at(part.file)))
      error = std::make_error_code(std::errc::io_error);
  }
  if (!error) return parts;
  for (const PartEntry& part : parts) fs::remove(folder / part.file, error);
  return {};
}

void write_variable(PartWriter& writer, const Chosen& chosen) {
  const VariableEntry& entry = chosen.entry;
  const std::vector<DatasetEntry> datasets = entry.row_datasets();
  const PieceScan scan{.columns = 1 + entry.slots.size(),
                       .order = RowOrder::by_index,
                       .on_threads = true,
                       .since = chosen.since,
                       .changed = chosen.ranges};
  chosen.table->for_each_piece(scan, [&](const Piece& piece) {
    check_stop();
    std::vector<Tensor> tensors = piece.columns;
    std::vector<std::int8_t> levels;
    if (entry.dynamic()) tensors.push_back(piece.ids);
    tensors.push_back(entry.is_quantized ? quantize(tensors[0], levels) : piece.usage);
    for (std::size_t d = 0; d < datasets.size(); ++d)
      writer.write(datasets[d].path, piece.position * datasets[d].row_bytes(),
                   datasets[d].type.is_int8 ? std::as_bytes(std::span(levels)) : bytes_of(tensors[d]));
  });
  std::vector<Index> starts;
  Index start = 0, sketches = 0;
  for (const Range& range : chosen.ranges) {
    starts.insert(starts.end(), {range.first, std::exchange(start, start + range.count)});
    if (entry.sketch)
      writer.write(entry.path("state/sketch"), sketches++ * chosen.table->sketch_bytes(),
                   chosen.table->sketch_of(range));
  }
  writer.write(entry.path("state/starts"), 0, std::as_bytes(std::span(starts)));
}

std::vector<PartWriter::Dataset> datasets_of(const std::vector<Chosen>& variables) {
  std::vector<PartWriter::Dataset> datasets;
  for (const Chosen& chosen : variables) {
    const VariableEntry& entry = chosen.entry;
    const Index ranges = std::ssize(chosen.ranges);
    for (const DatasetEntry& dataset : entry.row_datasets())
      datasets.push_back({dataset.path, entry.dataset_shape(dataset, chosen.rows()), dataset.type});
    datasets.push_back({entry.path("state/starts"), {ranges, 2}, {DType::int64}});
    if (entry.sketch)
      datasets.push_back(
          {entry.path("state/sketch"), {ranges, chosen.table->sketch_bytes() / 4}, {DType::int32}});
  }
  return datasets;
}

}  // namespace

PendingSave::PendingSave(const VariableStore& store, const fs::path& folder, const SaveOptions& options,
                         bool is_awaited, const EarlierSave* earlier)
    : leads_(store.communicator().rank() == 0) {
  constexpr Index kLeastBytesSpared = Index{16} << 20;
  constexpr std::size_t kMostIncrements = 16;
  Context& context = *store.state()->context;
  const CallName call("save_checkpoint", {}, context.number);
  const Communicator& communicator = store.communicator();
  std::vector<Chosen> variables = choose(store, options);
  std::random_device entropy;
  // Under a renaming, a name may stand for another table each time.
  saved_ = {folder,
            options.rename ? -1 : context.number,
            ++context.revision,
            {.step = store.step(),
             .identity = communicator.broadcast(fmt::format("{:08x}{:08x}", entropy(), entropy())),
             .metadata = options.metadata},
            {}};
  Manifest& manifest = saved_.manifest;
  if (options.training_state) manifest.optimizer_steps = context.optimizer_steps;
  for (const Chosen& chosen : variables) manifest.variables.push_back(chosen.entry);

  communicator.on_first_rank([&] {
    require_replaceable(folder);
    unfinished_ = begin_folder(folder, manifest.identity);
  });
  unfinished_ = communicator.broadcast(unfinished_);
  try {
    if (earlier != nullptr && earlier->store == context.number && !options.rename) {
      const std::vector<Chosen> changes = changes_since(*earlier, variables);
      const Index whole = bytes_of(variables, communicator), changed = bytes_of(changes, communicator);
      communicator.on_first_rank([&] {
        if (whole - changed >= kLeastBytesSpared)
          manifest.parts = take_over(*earlier, changes, 2 * whole - changed,
                                     kMostIncrements * communicator.size(), unfinished_);
      });
      if (communicator.sum(std::ssize(manifest.parts)) > 0) {
        variables = changes;
        saved_.written_at = earlier->written_at;
      }
    }
    is_increment_ = std::ranges::any_of(variables, &Chosen::since);
    std::erase_if(variables, [](const Chosen& chosen) { return chosen.ranges.empty(); });
    std::vector<std::string> own_part;
    communicator.together([&] {
      if (!fs::exists(unfinished_))
        fail<InputError>("rank {} cannot see {}; checkpoints need a file system that all nodes share",
                         communicator.rank(), folder.string());
      if (variables.empty()) return;
      // With the identity in its name, no other file can stand in for a missing part.
      PartWriter writer(unfinished_ / fmt::format("part-{:05}-{}.h5", communicator.rank(), manifest.identity),
                        manifest.identity, datasets_of(variables),
                        options.training_state ? kChunkBytes : kCheckedBytesOfModel, is_awaited);
      for (const Chosen& chosen : variables) write_variable(writer, chosen);
      PartEntry part = writer.finish();
      part.is_increment = is_increment_;
      for (const Chosen& chosen : variables) part.ranges[chosen.entry.name] = chosen.ranges;
      own_part = {part.to_json()};
      files_ = {writer.file()};
    });
    const std::vector<std::string> parts = communicator.gather(own_part);
    communicator.on_first_rank([&] {
      for (const std::string& part : parts) manifest.parts.push_back(PartEntry::from_json(part));
      files_.push_back(write_manifest(unfinished_, manifest));
    });
  } catch (const Error&) {
    abandon();
    throw;
  }
}

void PendingSave::sync() const {
  for (const File& file : files_) file.sync();
}

void PendingSave::commit() {
  if (!leads_) return;
  for (std::error_code ignored; const PartEntry& part : saved_.manifest.parts)
    saved_.written_at.try_emplace(part.file, fs::last_write_time(unfinished_ / part.file, ignored));
  commit_folder(unfinished_, saved_.folder, is_checkpoint_file);
}

void PendingSave::abandon() const {
  if (std::error_code ignored; leads_) fs::remove_all(unfinished_, ignored);
}

}  // namespace detail

void save_checkpoint(const VariableStore& store, const std::filesystem::path& folder,
                     const SaveOptions& options) {
  detail::PendingSave save(store, folder, options, true);
  try {
    store.communicator().together([&] { save.sync(); });
    store.communicator().together([&] { save.commit(); });
  } catch (const Error&) {
    save.abandon();
    throw;
  }
}

}  // namespace shardgrad
