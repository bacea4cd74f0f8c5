#include <random>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/checkpoint/part_file.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad {
namespace {

namespace fs = std::filesystem;
using namespace detail;

struct Chosen {
  const Table* table;
  VariableEntry entry;
  std::vector<Range> ranges;  // that this rank writes
  Index rows = 0;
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
  for (const Range& range : chosen.ranges) chosen.rows += range.count;
  VariableEntry& entry = chosen.entry;
  if (options.training_state) entry.slots = table.slots();
  if (!table.is_dynamic()) return chosen;

  entry.shape = about.shape.with(0, table.communicator().sum(chosen.rows));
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

void write_variable(PartWriter& writer, const Chosen& chosen) {
  const VariableEntry& entry = chosen.entry;
  const std::vector<DatasetEntry> datasets = entry.row_datasets();
  chosen.table->for_each_piece(piece_rows_of(*chosen.table), 1 + entry.slots.size(), RowOrder::by_index,
                               [&](const Piece& piece) {
                                 check_stop();
                                 std::vector<Tensor> tensors = piece.columns;
                                 tensors.insert(tensors.end(), {piece.ids, piece.usage});
                                 for (std::size_t d = 0; d < datasets.size(); ++d)
                                   writer.append(datasets[d].path, bytes_of(tensors[d]));
                               });
  Index start = 0;
  for (const Range& range : chosen.ranges) {
    writer.append(entry.path("state/starts"), bytes_of(Tensor::of<Index>({range.first, start})));
    start += range.count;
    if (entry.sketch) writer.append(entry.path("state/sketch"), chosen.table->sketch_of(range));
  }
}

// Empty if this rank owns nothing.
std::string write_part(const fs::path& path, const std::string& identity, std::vector<Chosen> variables) {
  std::erase_if(variables, [](const Chosen& chosen) { return chosen.ranges.empty(); });
  if (variables.empty()) return "";
  std::vector<PartWriter::Dataset> datasets;
  for (const auto& [table, entry, ranges, rows] : variables) {
    for (const DatasetEntry& dataset : entry.row_datasets())
      datasets.push_back({dataset.path, entry.dataset_shape(dataset, rows), dataset.dtype});
    datasets.push_back({entry.path("state/starts"), {std::ssize(ranges), 2}, DType::int64});
    if (entry.sketch)
      datasets.push_back(
          {entry.path("state/sketch"), {std::ssize(ranges), table->sketch_bytes() / 4}, DType::int32});
  }
  PartWriter writer(path, identity, datasets);
  for (const Chosen& chosen : variables) write_variable(writer, chosen);
  PartEntry part = writer.finish();
  for (const Chosen& chosen : variables) part.ranges[chosen.entry.name] = chosen.ranges;
  return part.to_json();
}

}  // namespace

void save_checkpoint(const VariableStore& store, const fs::path& folder, const SaveOptions& options) {
  const detail::CallName call("save_checkpoint", {}, store.state()->context->number);
  const Communicator& communicator = store.communicator();
  const bool leads = communicator.rank() == 0;
  const std::vector<Chosen> variables = choose(store, options);
  std::random_device entropy;
  Manifest manifest{.step = store.step(),
                    .identity = communicator.broadcast(fmt::format("{:08x}{:08x}", entropy(), entropy())),
                    .metadata = options.metadata};
  if (options.training_state) manifest.optimizer_steps = store.state()->context->optimizer_steps;
  for (const Chosen& chosen : variables) manifest.variables.push_back(chosen.entry);

  std::string unfinished, part;
  communicator.together([&] {
    if (!leads) return;
    require_replaceable(folder);
    unfinished = begin_folder(folder, manifest.identity);
  });
  unfinished = communicator.broadcast(unfinished);
  try {
    communicator.together([&] {
      if (!fs::exists(unfinished))
        fail<InputError>("rank {} cannot see {}; checkpoints need a file system that all nodes share",
                         communicator.rank(), folder.string());
      // With the identity in its name, no other file can stand in for a missing part.
      part = write_part(
          fs::path(unfinished) / fmt::format("part-{:05}-{}.h5", communicator.rank(), manifest.identity),
          manifest.identity, variables);
    });
    std::vector<std::vector<char>> outgoing(communicator.size()), parts;
    outgoing[0].assign(part.begin(), part.end());
    communicator.all_to_all(outgoing, parts);
    communicator.together([&] {
      if (!leads) return;
      for (const std::vector<char>& text : parts) {
        if (!text.empty()) manifest.parts.push_back(PartEntry::from_json({text.begin(), text.end()}));
      }
      write_manifest(unfinished, manifest);
      commit_folder(unfinished, folder, is_checkpoint_file);
    });
  } catch (const Error&) {
    std::error_code ignored;
    if (leads) fs::remove_all(unfinished, ignored);
    throw;
  }
}

}  // namespace shardgrad
