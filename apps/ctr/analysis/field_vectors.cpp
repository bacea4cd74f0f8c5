#include "shardgrad/apps/ctr/analysis/field_vectors.h"

#include <unordered_set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::ctr::detail {
namespace {

constexpr Index kPieceTokens = 4096;

// The distinct tokens of one column of some data, in order of appearance, spelled as training spells them.
class TokenList {
 public:
  TokenList(const DataSchema& schema, const Column& field, std::string column)
      : schema_(&schema), field_(&field), column_(std::move(column)), sparse_(schema) {}

  void add(const Source& data) {
    std::vector<int> cells;
    for (const Part& part : data.parts()) cells.push_back(cell_in(part));
    scan_rows(data, {0, data.size()}, [&](std::span<const Row> rows) {
      for (const Row& row : rows) {
        const Cells found = data.cells(row);
        if (const auto* malformed = std::get_if<Malformed>(&found))
          fail<InputError>("{}: {}", data.place_of(row), malformed->problem);
        if (const auto* sparse = std::get_if<SparseCells>(&found)) {
          add_entries(sparse->entries);
        } else {
          add_cell(cell_at(found, cells[row.part]));
        }
      }
      return true;
    });
  }

  std::vector<std::string> tokens;

 private:
  int cell_in(const Part& part) const {
    if (part.width <= 1 && part.arrow_formats.empty()) return 0;
    const std::vector<int> binding =
        part.names.empty() ? bind_cells(*schema_, part, Labels::optional) : std::vector<int>();
    return require_cell(cell_names(*schema_, part, binding), column_, "column", part);
  }

  void add_entries(std::span<const SparseEntry> entries) {
    const std::span<const int> columns = sparse_.columns_of(entries);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (&schema_->columns[columns[i]] == field_) add_token(entries[i].index);
    }
  }

  void add_cell(const Cell& cell) {
    if (field_->list_separator != 0) {
      for_each_list_id(cell, field_->list_separator, field_->spelling,
                       [&](std::string_view id) { add_token(id); });
      return;
    }
    NumberText room;
    const std::string_view text = spelled(cell, room);
    add_token(field_->role == Role::whole ? whole_number(text, cell.decimal_comma).value_or(text)
                                          : id_token(text, cell.decimal_comma));
  }

  void add_token(std::string_view token) {
    if (!token.empty() && seen_.insert(hash_text(token)).second) tokens.emplace_back(token);
  }

  const DataSchema* schema_;
  const Column* field_;
  std::string column_;
  SparseBinding sparse_;

  std::unordered_set<std::uint64_t> seen_;
};

const Column& column_of_ids(const DataSchema& schema, const std::string& field) {
  const Column& column = schema.columns[schema.require(field, setting("field"))];
  if (!column.has_ids()) refuse("`field`: column {} has no ids in this model", quote(field));
  return column;
}

std::string table_for(const Model& model, const Column& field) {
  model.card().refuse_blend("embeddings", model.path());
  const std::string owner = lower(field.shares.empty() ? field.name : field.shares);
  std::vector<std::string> tables;
  for (const std::string& name : model.variable_names()) {
    if (name == "pretrained/" + owner || name.ends_with("/fields/" + owner + "/table")) return name;
    if (name.ends_with("/table") && name.find("/fields/") == std::string::npos) tables.push_back(name);
  }
  if (std::ranges::count(tables, "embedding/table") > 0) return "embedding/table";
  if (tables.size() != 1) refuse("name the table with `variable`; the model has: {}", joined(tables, ", "));
  return tables.front();
}

FieldVectors look_up_tokens(const Communicator& world, const AnyVariable& table, const DataSchema& schema,
                            const Column& field, std::vector<std::string> tokens, Index width) {
  FieldVectors found{.width = width};
  const Index pieces = world.max((std::ssize(tokens) + kPieceTokens - 1) / kPieceTokens);
  for (Index first = 0; first < pieces * kPieceTokens; first += kPieceTokens) {
    std::vector<Index> keys;
    for (Index i = first; i < std::min(std::ssize(tokens), first + kPieceTokens); ++i) {
      const Index key = schema.key_of(field, tokens[i]);
      keys.push_back(table.is_dynamic() ? key : static_cast<Index>(scale_to(key, table.shape()[0])));
    }
    const auto [rows, exists] =
        table.is_dynamic()
            ? DynamicVariable(table).lookup(Tensor::of(keys))
            : DynamicVariable::Found{table.sparse_read(Tensor::of(keys)), std::vector(keys.size(), true)};
    for (Index i = 0; i < std::ssize(keys); ++i) {
      (exists[i] ? found.tokens : found.unknown).push_back(std::move(tokens[first + i]));
      if (exists[i])
        std::copy_n(rows.data<float>() + i * table.shape()[1], width, std::back_inserter(found.values));
    }
  }
  return found;
}

}  // namespace

std::vector<std::string> tokens_of_field(const Model& model, const std::string& field, const Dataset& data,
                                         const std::string& column, const TextLayout& layout) {
  const DataSchema& schema = model.card().schema;
  const Column& ids = column_of_ids(schema, field);
  const std::string& name = column.empty() ? ids.name : column;
  ReadHints hints = schema.hints(Labels::optional).overridden_by(layout);
  hints.refuses_misquotes = true;
  hints.names.push_back(name);
  hints.needed = std::vector{name};
  const std::shared_ptr<const Source> source = data.open(model.world(), hints);
  TokenList list(schema, ids, name);
  model.world().on_first_rank([&] { list.add(*source); });
  return std::move(list.tokens);
}

FieldVectors vectors_of_field(const Model& model, const std::string& field, std::vector<std::string> tokens,
                              const std::string& variable) {
  const ModelCard& card = model.card();
  const Column& ids = column_of_ids(card.schema, field);
  const AnyVariable table = model.variable(variable.empty() ? table_for(model, ids) : variable);
  if (table.shape().rank() != 2 || table.dtype() != DType::float32)
    refuse("`variable`: '{}' is not a table", table.name());
  const Index width = table.shape()[1] - (card.linear_tables.contains(table.name()) ? 1 : 0);
  return look_up_tokens(model.world(), table, card.schema, ids, std::move(tokens), width);
}

}  // namespace shardgrad::ctr::detail
