#include "shardgrad/apps/ctr/network/pretrained.h"

#include <array>

#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/feature_key.h"
#include "shardgrad/io/vectors.h"

namespace shardgrad::ctr::detail {
namespace {

struct VectorFile {
  std::string field, path;
  VectorOptions options;
};

std::vector<VectorFile> vector_files(const TrainFlags& flags) {
  std::vector<VectorFile> files;
  for (const auto& [field, path] : name_value_pairs("init-embedding", flags.init_embedding)) {
    VectorFile& file = files.emplace_back(VectorFile{lower(field), path});
    // FILE:DATASET names one matrix of an HDF5 file.
    if (const std::size_t colon = path.rfind(':');
        colon != std::string::npos && !std::filesystem::exists(path)) {
      file = {file.field, path.substr(0, colon), {.dataset = path.substr(colon + 1)}};
    }
  }
  for (const auto& [field, path] : name_value_pairs("embedding-tokens", flags.embedding_tokens)) {
    const auto file = std::ranges::find(files, lower(field), &VectorFile::field);
    if (file == files.end())
      fail<InputError>("--embedding-tokens: field {} has no --init-embedding", quote(field));
    file->options.tokens = path;
  }
  return files;
}

// The field's keys in evenly spaced runs of rows, which the ranks share out.
Tensor sampled_keys(const Features& features, const Dataset& data, const Field& field) {
  constexpr Index kMostRuns = 1024, kRunRows = 64;
  const Communicator& communicator = features.store.communicator();
  const Index runs = (data.size() + kRunRows - 1) / kRunRows, taken = std::min(runs, kMostRuns);
  std::vector<Index> keys;
  communicator.together([&] {
    const Parser parser(features.data, data);
    RecordBuffer buffer;
    for (Index i = communicator.rank(); i < taken; i += communicator.size()) {
      const RecordRange range{i * runs / taken * kRunRows,
                              std::min(data.size(), (i * runs / taken + 1) * kRunRows)};
      data.read({&range, 1}, buffer);
      const BlockData block{&features, parser.parse(buffer.records)};
      if (block.examples.size == 0) continue;
      const Tensor found = field.list < 0 ? Block(block).keys(field.name) : Block(block).list(field.name).ids;
      std::ranges::copy(found.span<Index>(), std::back_inserter(keys));
    }
  });
  return Tensor::of(keys);
}

std::vector<DynamicTable*> dynamic_tables(const VariableStore& store) {
  std::vector<DynamicTable*> tables;
  for (const auto& table : store.state()->tables) {
    if (table->is_dynamic()) tables.push_back(static_cast<DynamicTable*>(table.get()));
  }
  return tables;
}

}  // namespace

VectorWidths read_vector_widths(const TrainFlags& flags, const CarriedVectors& carried,
                                const Communicator& communicator) {
  VectorWidths widths;
  for (const VectorFile& file : vector_files(flags)) {
    if (widths.contains(file.field))
      fail<InputError>("--init-embedding names field {} twice", quote(file.field));
    widths[file.field] = carried.contains(file.field) ? carried.at(file.field)[1]
                                                      : vector_width(file.path, file.options, communicator);
  }
  return widths;
}

Index load_pretrained(const TrainFlags& flags, const CarriedVectors& carried, const Network& network,
                      const Dataset& data, bool frozen) {
  const Features& features = network.features();
  const Communicator& communicator = network.store().communicator();
  Index keys = 0;
  for (VectorFile& file : vector_files(flags)) {
    const Field field = features.field(file.field, "--init-embedding");
    const Pretrained& vectors = features.pretrained.at(field.name);
    if (vectors.frozen != frozen || !vectors.table) continue;
    if (carried.contains(file.field)) {
      keys += carried.at(file.field)[0];
      continue;
    }
    const std::string hashed_as(features.data.key_field(field.name));
    file.options.key = [&](std::string_view token) { return feature_key(hashed_as, token); };
    const Index count = load_vectors(*vectors.table, file.path, file.options);
    keys += vectors.table->size();

    const std::vector<bool> found = vectors.table->lookup(sampled_keys(features, data, field)).exists;
    const Index matched = communicator.sum(std::ranges::count(found, true)),
                sampled = communicator.sum(std::ssize(found));
    if (matched == 0) {
      fail<InputError>(
          "--init-embedding: none of the {} tokens of {} is among {} sampled ids of field {}; do they spell "
          "ids alike? A bare matrix needs --embedding-tokens",
          count, file.path, sampled, quote(field.name));
    }
    if (communicator.rank() != 0) continue;
    fmt::print(stderr, "{}: {} pretrained vectors of width {} match {:.1f}% of its ids\n", field.name, count,
               vectors.width, 100 * static_cast<double>(matched) / static_cast<double>(sampled));
  }
  return keys;
}

void limit_growth(const TrainFlags& flags, const Network& network, Index frozen_keys) {
  if (flags.min_count <= 1 && flags.max_keys == 0 && flags.ttl_steps == 0 && flags.table_memory.empty())
    return;
  if (flags.max_keys > 0 && flags.max_keys <= frozen_keys) {
    fail<InputError>("--max-keys {} leaves no room beside the {} frozen pretrained vectors", flags.max_keys,
                     frozen_keys);
  }
  struct Share {
    DynamicTable* table;
    Index fields = 0;
  };
  std::vector<Share> shares;
  Index all_fields = 0, all_values = 0;
  for (DynamicTable* table : dynamic_tables(network.store())) {
    if (!table->options().grows) continue;
    Share& share = shares.emplace_back(Share{table});
    for (const FieldGroup& group : network.features().groups)
      share.fields += group.table.table().get() == table ? group.size() : 0;
    share.fields = std::max<Index>(share.fields, 1);
    all_fields += share.fields;
    all_values += share.fields * table->width();
  }
  const Index memory = flags.table_memory.empty() ? 0 : parse_size("table-memory", flags.table_memory);
  const auto part = [](Index whole, Index some, Index all) {
    return std::max<Index>(1, static_cast<Index>(Wide(whole) * some / all));
  };
  network.store().communicator().together([&] {
    for (const auto& [table, fields] : shares) {
      GrowthLimits limits = table->options().limits;
      if (flags.min_count > 1) limits.min_count = flags.min_count;
      if (flags.ttl_steps > 0) limits.ttl_steps = flags.ttl_steps;
      if (flags.max_keys > 0) {
        limits.max_keys = part(flags.max_keys - frozen_keys, fields, all_fields);
        limits.eviction =
            flags.eviction == "least_recent" ? Eviction::least_recent : Eviction::least_frequent;
      }
      table->set_growth(
          limits, memory == 0 ? table->options().storage
                              : StorageOptions{"hybrid", part(memory, fields * table->width(), all_values)});
    }
  });
}

TableTotals table_totals(const VariableStore& store) {
  std::array<Index, 5> sums{};
  for (const DynamicTable* table : dynamic_tables(store)) {
    const TableCounts counts = table->local_counts();
    std::ranges::transform(sums,
                           std::array{table->local_size(), counts.admitted, counts.evicted,
                                      counts.memory_hits, counts.disk_reads},
                           sums.begin(), std::plus());
  }
  store.communicator().sum(sums);
  return {sums[0], {sums[1], sums[2], sums[3], sums[4]}};
}

}  // namespace shardgrad::ctr::detail
