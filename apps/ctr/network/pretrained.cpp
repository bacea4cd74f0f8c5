#include "shardgrad/apps/ctr/network/pretrained.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/feature_key.h"
#include "shardgrad/io/vectors.h"

namespace shardgrad::ctr::detail {
namespace {

struct VectorFile {
  std::string field, path;
  VectorOptions options;
};

std::vector<VectorFile> vector_files(const TrainConfig::Model& model) {
  std::vector<VectorFile> files;
  for (const auto& [field, path] : *model.init_embedding) {
    VectorFile& file = files.emplace_back(VectorFile{lower(field), path});
    // FILE:DATASET names one matrix of an HDF5 file.
    if (const std::size_t colon = path.rfind(':');
        colon != std::string::npos && !std::filesystem::exists(path)) {
      file.path = path.substr(0, colon);
      file.options.dataset = path.substr(colon + 1);
    }
  }
  for (const auto& [field, path] : *model.embedding_tokens) {
    const auto file = std::ranges::find(files, lower(field), &VectorFile::field);
    if (file == files.end()) refuse("`embedding_tokens`: field {} has no `init_embedding`", quote(field));
    file->options.tokens = path;
  }
  return files;
}

const Pretrained& vectors_for(const VectorFile& file, const Features& features) {
  return features.pretrained.at(features.field(file.field, setting("init_embedding")).owner);
}

// Returns the number of vectors in the file, or 0 for those that a warm start will bring.
Index load_file(VectorFile file, const CarriedVectors& carried, const Features& features) {
  if (carried.contains(file.field)) return 0;
  const std::string field = features.field(file.field, "").name;
  const int column = features.data.find(field);  // none for buckets
  file.options.key = [&](std::string_view token) {
    return column < 0 ? feature_key(field, token)
                      : features.data.key_of(features.data.columns[column], token);
  };
  return load_vectors(*vectors_for(file, features).table, file.path, file.options);
}

Index count_frozen_keys(const TrainConfig::Model& model, const CarriedVectors& carried,
                        const Features& features) {
  Index keys = 0;
  for (const VectorFile& file : vector_files(model)) {
    const Pretrained& vectors = vectors_for(file, features);
    if (vectors.frozen)
      keys += carried.contains(file.field) ? carried.at(file.field)[0] : vectors.table->size();
  }
  return keys;
}

// The field's keys in the sample. Rank 0 has them all.
Tensor sampled_keys(const Features& features, const RowSample& sample, const Field& field) {
  const Communicator& communicator = features.store.communicator();
  std::vector<Index> keys;
  communicator.on_first_rank([&] {
    const Encoder encoder(features.data, sample.source());
    sample.for_each_run([&](std::span<const Row> rows) {
      const BlockData block{&features, encoder.encode(rows)};
      if (block.size() == 0) return;
      const Tensor found = field.list < 0 ? Block(block).keys(field.name) : Block(block).list(field.name).ids;
      std::ranges::copy(found.span<Index>(), std::back_inserter(keys));
    });
  });
  return Tensor::of(keys);
}

std::string describe_coverage(const VectorFile& file, Index count, const Features& features,
                              const RowSample& sample) {
  const Communicator& communicator = features.store.communicator();
  const Field field = features.field(file.field, "");
  const Pretrained& vectors = vectors_for(file, features);
  const std::vector<bool> found = vectors.table->lookup(sampled_keys(features, sample, field)).exists;
  const Index matched = communicator.sum(std::ranges::count(found, true));
  const Index sampled = communicator.sum(std::ssize(found));
  if (matched == 0) {
    refuse(
        "`init_embedding`: none of the {} tokens of {} is among {} sampled ids of field {}; do they spell "
        "ids alike? A bare matrix needs `embedding_tokens`",
        count, file.path, sampled, quote(field.name));
  }
  return fmt::format("{}: {} pretrained vectors of width {} match {:.1f}% of its ids", field.name, count,
                     vectors.width, 100 * static_cast<double>(matched) / static_cast<double>(sampled));
}

}  // namespace

VectorWidths read_vector_widths(const TrainConfig::Model& model, const CarriedVectors& carried,
                                const Communicator& communicator) {
  VectorWidths widths;
  for (const VectorFile& file : vector_files(model)) {
    if (widths.contains(file.field)) refuse("`init_embedding` names field {} twice", quote(file.field));
    widths[file.field] = carried.contains(file.field) ? carried.at(file.field)[1]
                                                      : vector_width(file.path, file.options, communicator);
  }
  return widths;
}

Index load_frozen_vectors(const TrainConfig::Model& model, const CarriedVectors& carried,
                          const Features& features) {
  for (const VectorFile& file : vector_files(model)) {
    if (vectors_for(file, features).frozen) load_file(file, carried, features);
  }
  return count_frozen_keys(model, carried, features);
}

LoadedVectors load_pretrained(const TrainConfig::Model& model, const CarriedVectors& carried,
                              const Features& features, const RowSample& sample) {
  LoadedVectors loaded;
  for (const VectorFile& file : vector_files(model)) {
    const Index count = load_file(file, carried, features);
    if (!carried.contains(file.field))
      loaded.notes.push_back(describe_coverage(file, count, features, sample));
  }
  loaded.frozen_keys = count_frozen_keys(model, carried, features);
  return loaded;
}

}  // namespace shardgrad::ctr::detail
