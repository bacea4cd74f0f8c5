#include "shardgrad/io/dataset.h"

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/files/paths.h"
#include "shardgrad/io/sources/packed/packed_source.h"
#include "shardgrad/io/sources/packed/parquet.h"
#include "shardgrad/io/sources/text/text_source.h"

namespace shardgrad {
namespace {

// The first file that is not empty decides.
bool holds_parquet(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const detail::InputFile file(path);
    if (file.size() > 0) return detail::is_parquet(path, file.open().read_text(0, 16));
  }
  return false;
}

std::shared_ptr<const detail::Source> open_files(const Communicator& world,
                                                 const std::vector<std::string>& patterns,
                                                 const detail::ReadHints& hints) {
  std::vector<std::string> paths;
  bool is_parquet = false;
  world.together([&] {
    paths = detail::expand_paths(patterns, hints.left_out);
    is_parquet = holds_parquet(paths);
  });
  if (paths.empty()) fail<InputError>("{} holds no data", patterns.front());
  detail::require_same_data(world, is_parquet ? -std::ssize(paths) : std::ssize(paths), patterns.front());
  if (is_parquet) return detail::open_parquet(world, paths, hints);
  return std::make_shared<detail::TextSource>(world, paths, hints);
}

void pack_value(Index value, detail::PackedColumn& packed) { packed.add_integer(value); }
void pack_value(std::floating_point auto value, detail::PackedColumn& packed) { packed.add_real(value); }
void pack_value(const std::string& value, detail::PackedColumn& packed) { packed.add_text(value); }

template <class T>
void pack_value(const std::vector<T>& items, detail::PackedColumn& packed) {
  packed.begin_list();
  for (const T& item : items) pack_value(item, packed);
  packed.end_list();
}

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

// Gives the part the column, which must have `rows` rows and outlive the packer.
detail::ColumnPacker add_data_column(const DataColumn& column, Index rows, detail::Part& part) {
  const auto add = [&]<class T>(const std::vector<T>& values) {
    if (std::ssize(values) != rows) {
      fail<InputError>("{}: column {} has {} rows, but column {} has {}", part.name,
                       detail::quote(column.name), values.size(), detail::quote(part.names.front()), rows);
    }
    if (!column.is_null.empty() && std::ssize(column.is_null) != rows) {
      fail<InputError>("{}: column {} has {} rows, but {} entries in is_null", part.name,
                       detail::quote(column.name), rows, column.is_null.size());
    }
    const bool has_floats = std::is_floating_point_v<T> || std::is_same_v<T, std::vector<float>>;
    add_column(part, column.name, {.has_lists = kIsList<T>, .has_floats = has_floats});
    return detail::row_by_row([&](Index row, detail::PackedColumn& packed) {
      if (!column.is_null.empty() && column.is_null[row]) return packed.add_null();
      pack_value(values[row], packed);
    });
  };
  return std::visit(add, column.values);
}

std::uint64_t hash_value(std::string text, std::uint64_t seed) {
  detail::tidy_text(text);
  return detail::hash_text(text, seed);
}

template <class T>
std::uint64_t hash_value(const std::vector<T>& values, std::uint64_t seed) {
  seed += values.size();
  if constexpr (std::is_arithmetic_v<T>) {
    return detail::hash_bytes(values.data(), values.size() * sizeof(T), seed);
  } else {
    for (const T& value : values) seed = hash_value(value, seed);
    return seed;
  }
}

// Runs store this, and resume only on a table that gives the same.
std::uint64_t fingerprint_of(const DataColumn& column, std::uint64_t seed) {
  seed = hash_value(column.name, seed + column.values.index());
  for (std::size_t row = 0; row < column.is_null.size(); ++row) {
    if (column.is_null[row]) seed = detail::hash_bytes(&row, sizeof row, seed);
  }
  return std::visit([&](const auto& values) { return hash_value(values, seed); }, column.values);
}

}  // namespace

Dataset Dataset::files(std::vector<std::string> paths) {
  Dataset data;
  data.paths_ = std::move(paths);
  return data;
}

Dataset Dataset::columns(const std::vector<DataColumn>& columns) {
  const auto count = [](const auto& values) { return std::ssize(values); };
  const Index rows = columns.empty() ? 0 : std::visit(count, columns.front().values);
  return detail::pack_table([&](detail::RowPacker& packer) {
    detail::Part part{.name = "the table"};
    std::vector<detail::ColumnPacker> packers;
    packers.reserve(columns.size());
    for (const DataColumn& column : columns) {
      packers.push_back(add_data_column(column, rows, part));
      part.fingerprint = fingerprint_of(column, part.fingerprint);
    }
    packer.add(packers, {0, rows});
    return part;
  });
}

std::shared_ptr<const detail::Source> Dataset::open(const Communicator& communicator,
                                                    const detail::ReadHints& hints) const {
  if (!*this) fail<InputError>("no data was given");
  if (!in_memory_) return open_files(communicator, paths_, hints);
  const auto fingerprint = static_cast<Index>(in_memory_->parts().front().fingerprint);
  if (communicator.min(fingerprint) != communicator.max(fingerprint))
    fail<InputError>("the ranks pass different tables; every rank needs all rows");
  return in_memory_;
}

}  // namespace shardgrad
