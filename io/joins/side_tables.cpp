#include "shardgrad/io/joins/side_tables.h"

#include <cstring>
#include <numeric>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::detail {
namespace {

std::string variable_of_join(std::size_t number) { return fmt::format("joins/{}", number); }

SharedTables::iterator table_by(const std::string& key, SharedTables& tables) {
  return std::ranges::find_if(tables, [&](const auto& table) { return same_name(table->key(), key); });
}

// `columns` are those that it is expected to have.
SideTable read_join(const Join& join, std::vector<std::string> columns, const std::vector<Join>& all,
                    const Communicator& world) {
  if (std::ranges::count_if(all, std::bind_front(same_name, join.key), &Join::key) > 1)
    refuse("`join` gives two tables for column {}; put their columns in one", quote(join.key));
  if (!join.rows)
    refuse("`join` needs a table for column {}, as in `join {}=FILE`", quote(join.key), printable(join.key));
  columns.push_back(join.key);
  const std::shared_ptr<const Source> rows = join.rows.open(
      world, {.names = columns, .wanted = {join.key}, .needs_labels = false, .refuses_misquotes = true});
  std::optional<SideTable> table;
  world.together([&] { table = SideTable::read(*rows, join.key); });
  return std::move(table).value();
}

std::vector<int> all_columns_of(const SideTable& table) {
  std::vector<int> columns(table.columns().size());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

}  // namespace

// A variable is the number of bytes, and then the bytes, eight to a word.
SideTables SideTables::load(const std::optional<Checkpoint>& checkpoint, const Communicator& world) {
  SideTables all;
  const std::vector<SavedVariable> saved =
      checkpoint ? checkpoint->variables() : std::vector<SavedVariable>();
  while (checkpoint &&
         std::ranges::count(saved, variable_of_join(all.tables.size()), &SavedVariable::name) > 0) {
    const Tensor words =
        Variable(checkpoint->load(VariableStore(world), variable_of_join(all.tables.size()))).to_tensor();
    const Index* first = words.data<Index>();
    all.tables.push_back(
        std::make_shared<SideTable>(std::string(reinterpret_cast<const char*>(first + 1), *first)));
  }
  return all;
}

void SideTables::put_into(const VariableStore& store) const {
  for (std::size_t number = 0; number < tables.size(); ++number) {
    const std::string& bytes = tables[number]->bytes();
    Tensor words = Tensor::zeros({2 + std::ssize(bytes) / 8}, DType::int64);
    words.data<Index>()[0] = std::ssize(bytes);
    std::memcpy(words.data<Index>() + 1, bytes.data(), bytes.size());
    store
        .variable(variable_of_join(number), words.shape(),
                  {.dtype = DType::int64,
                   .trainable = false,
                   .partitioner = fixed_shards(store.communicator().size())})
        .assign(words);
  }
}

void SideTables::add(const std::vector<Join>& joins, const Source& log, const Communicator& world) {
  for (const Join& join : joins) {
    const SideTable read = read_join(join, {}, joins, world);
    const auto place = table_by(join.key, tables);
    std::vector<std::string> taken = bare_schema(log.parts().front()).hints().names, names;
    for (auto other = tables.begin(); other != tables.end(); ++other) {
      if (other != place) std::ranges::copy((*other)->columns(), std::back_inserter(taken));
    }
    for (const std::string& name : read.columns())
      names.push_back(has_name(taken, name) ? join.key + "." + name : name);
    const auto table =
        std::make_shared<SideTable>(SideTable::of(join.key, names, {{{&read, all_columns_of(read)}}}));
    table->is_category = read.is_category;
    (place == tables.end() ? tables.emplace_back() : *place) = table;
  }
}

void SideTables::update(const std::vector<Join>& joins, const ReadHints& schema, const Communicator& world) {
  for (const Join& join : joins) {
    const auto place = table_by(join.key, tables);
    if (place == tables.end())
      refuse("`join`: the model has no table for column {}; train a new one with it", quote(join.key));
    // A resumed run's table was a frame, and its checkpoint has the rows.
    if (!join.rows) continue;
    const SideTable& kept = **place;
    const SideTable newer = read_join(join, kept.columns(), joins, world);
    std::vector<int> columns;
    for (const std::string& name : kept.columns()) {
      const auto found = std::ranges::find_if(newer.columns(), [&](const std::string& each) {
        return same_name(each, name) || same_name(join.key + "." + each, name);
      });
      const bool is_needed = has_name(schema.needed.value(), name);
      if (is_needed && found == newer.columns().end())
        refuse("`join`: the table for {} has no column {}, which the model uses.{}", quote(join.key),
               quote(name), suggestion(name, newer.columns()));
      columns.push_back(is_needed ? static_cast<int>(found - newer.columns().begin()) : -1);
    }
    *place = std::make_shared<SideTable>(
        SideTable::of(kept.key(), kept.columns(), {{{&newer, columns}, {&kept, all_columns_of(kept)}}}));
  }
}

void SideTables::keep_needed(const ReadHints& schema) {
  for (std::shared_ptr<const SideTable>& table : tables) {
    std::vector<int> columns = all_columns_of(*table);
    for (int& c : columns) c = has_name(schema.needed.value(), table->columns()[c]) ? c : -1;
    table = std::make_shared<SideTable>(
        SideTable::of(table->key(), table->columns(), {{{table.get(), columns}}}));
  }
}

std::shared_ptr<const Source> SideTables::join(std::shared_ptr<const Source> rows, const DataSchema* schema,
                                               const Communicator& world, const PartRenaming& rename) const {
  if (!tables.empty())
    world.together([&] { rows = std::make_shared<JoinedSource>(rows, tables, schema, rename); });
  return rows;
}

std::vector<std::string> SideTables::report_on(const Source& joined, const Communicator& world) const {
  constexpr Index kFewestToDoubt = 20;
  std::vector<std::string> notes;
  for (const std::shared_ptr<const SideTable>& table : tables) {
    JoinedSource::Coverage found;
    world.together([&] { found = dynamic_cast<const JoinedSource&>(joined).coverage_of(*table); });
    if (found.rows == 0) continue;
    std::string note =
        fmt::format("join by {}: {:.3g}% of the rows have a key that is not in {}", quote(table->key()),
                    100.0 * static_cast<double>(found.missing) / static_cast<double>(found.rows),
                    table->origin.empty() ? "the model's table" : table->origin);
    if (found.missing > 0)
      note += fmt::format(", such as {}, and so missing values", quote(found.missing_key));
    if (found.missing >= kFewestToDoubt && 2 * found.missing > found.rows) {
      warn(note + advice("; check how the keys are spelled, or give newer rows with `join`"));
    } else {
      notes.push_back(note);
    }
  }
  return notes;
}

}  // namespace shardgrad::detail
