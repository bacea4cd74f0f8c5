#include <unordered_set>

#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/network/run_paths.h"
#include "shardgrad/apps/tool/commands.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/log.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/data/binding.h"
#include "shardgrad/io/data/cell_values.h"

#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::tool {
namespace {

using namespace ctr::detail;

constexpr Index kPieceRows = 4096;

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
        if (const auto* text = std::get_if<TextCells>(&found)) add_cell((*text)[cells[row.part]]);
        if (const auto* typed = std::get_if<TypedCells>(&found)) add_cell((*typed)[cells[row.part]]);
        if (const auto* sparse = std::get_if<SparseCells>(&found)) add_entries(sparse->entries);
      }
      return true;
    });
  }

  std::vector<std::string> tokens;

 private:
  int cell_in(const Part& part) const {
    if (part.width <= 1) return 0;
    const std::vector<int> binding =
        part.names.empty() ? bind_cells(*schema_, part, Labels::optional) : std::vector<int>();
    return require_cell(cell_names(*schema_, part, binding), column_, "column", part);
  }

  void add_entries(std::span<const SparseEntry> entries) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (&schema_->columns[sparse_.column_of(entries[i], i)] == field_) add_token(entries[i].index);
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

// Both outputs have one token a line, and such a token would shift all that follow it.
void drop_tokens_with_line_breaks(std::vector<std::string>& tokens) {
  const auto has_break = [](const std::string& token) {
    return token.find_first_of("\r\n") != std::string::npos;
  };
  const auto first = std::ranges::find_if(tokens, has_break);
  if (first == tokens.end()) return;
  const std::string example = quote(*first);
  warn(fmt::format("{} tokens hold a line break, such as {}, and are left out",
                   std::erase_if(tokens, has_break), example));
}

std::string table_for(const Checkpoint& model, const std::string& field) {
  std::vector<std::string> tables;
  for (const SavedVariable& variable : model.variables()) {
    if (variable.name == "pretrained/" + field || variable.name.ends_with("/fields/" + field + "/table"))
      return variable.name;
    if (variable.name.ends_with("/table") && variable.name.find("/fields/") == std::string::npos)
      tables.push_back(variable.name);
  }
  if (std::ranges::count(tables, "embedding/table") > 0) return "embedding/table";
  if (tables.size() != 1)
    fail<InputError>("name the table with --variable; the model has: {}", joined(tables, ", "));
  return tables.front();
}

struct Vectors {
  std::vector<std::string> tokens, unknown;
  std::vector<float> values;
};

Vectors look_up(const AnyVariable& table, const DataSchema& schema, const Column& field,
                std::vector<std::string> tokens, Index width) {
  Vectors found;
  const Index pieces = table.table()->communicator().max((std::ssize(tokens) + kPieceRows - 1) / kPieceRows);
  for (Index first = 0; first < pieces * kPieceRows; first += kPieceRows) {
    std::vector<Index> keys;
    for (Index i = first; i < std::min(std::ssize(tokens), first + kPieceRows); ++i) {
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

void write_vectors(const Vectors& vectors, Index width, const std::string& path) {
  cli::OutputFile file(path);
  if (path.ends_with(".npy")) {
    file.write(npy_header({std::ssize(vectors.tokens), width}));
    file.write({reinterpret_cast<const char*>(vectors.values.data()), vectors.values.size() * sizeof(float)});
    cli::OutputFile names(path + ".tokens");
    for (const std::string& token : vectors.tokens) names.write(token + "\n");
    names.finish();
  } else {
    file.write(fmt::format("{} {}\n", vectors.tokens.size(), width));
    const float* next = vectors.values.data();
    for (std::string line : vectors.tokens) {
      for (Index i = 0; i < width; ++i) fmt::format_to(std::back_inserter(line), " {}", *next++);
      file.write(line + "\n");
    }
  }
  file.finish();
}

}  // namespace

int embeddings(const Call& call) {
  std::string path, field, column, output, variable;
  std::vector<std::string> input;
  TextLayout layout;
  cli::SettingTable flags;
  flags.add_positional("MODEL", &path, "a model, a checkpoint or a run folder");
  flags.add("field", &field, "whose vectors to write");
  flags.add("input", &input, "files that hold the tokens: data as for training, or one token a line").many();
  flags.add("column", &column, "their column of tokens; by default the field's name");
  flags.add("output", &output,
            "word2vec text, on the standard output by default; FILE.npy also writes FILE.npy.tokens");
  flags.add("variable", &variable, "the table, where a model has several");
  cli::add_layout(flags, layout);
  if (!call.read(flags)) return 0;
  if (field.empty() || input.empty())
    fail<InputError>("--field and --input are needed; see shardgrad embeddings --help");

  const Checkpoint model = open_model(path, call.world);
  const ModelCard card = ModelCard::from(model.metadata(), path);
  if (variable.empty()) card.refuse_blend("embeddings", path);
  const DataSchema& schema = card.schema;
  const Column& spec = schema.columns[schema.require(field, "--field")];
  if (!spec.has_ids()) fail<InputError>("--field: column {} has no ids in this model", quote(field));
  ReadHints hints = schema.hints(Labels::optional).overridden_by(layout);
  hints.refuses_misquotes = true;
  hints.names.push_back(column.empty() ? field : column);
  const std::shared_ptr<const Source> data = Dataset::files(input).open(call.world, hints);
  cli::require_apart(output, input, call.world);
  if (output.ends_with(".npy")) cli::require_apart(output + ".tokens", input, call.world);
  TokenList list(schema, spec, hints.names.back());
  call.world.together([&] {
    if (!call.speaks()) return;
    list.add(*data);
    drop_tokens_with_line_breaks(list.tokens);
  });

  const std::string owner = lower(spec.shares.empty() ? spec.name : spec.shares);
  const AnyVariable table =
      model.load(VariableStore(call.world), variable.empty() ? table_for(model, owner) : variable);
  if (table.shape().rank() != 2 || table.dtype() != DType::float32)
    fail<InputError>("--variable: '{}' is not a table", table.name());
  // The last value in a row of a built-in model's table may be its linear weight.
  const Metadata& saved = model.metadata();
  const bool has_linear = table.name() == "embedding/table"
                              ? table.shape()[1] == std::stoll(saved.at("flag/dim")) + 1
                              : table.name().starts_with("embedding/fields/") &&
                                    saved.contains("flag/model") &&
                                    (saved.at("flag/model").starts_with("wide_deep") ||
                                     saved.at("flag/model").starts_with("tabular"));
  const Index width = table.shape()[1] - (has_linear ? 1 : 0);
  Vectors vectors = look_up(table, schema, spec, std::move(list.tokens), width);
  call.world.together([&] {
    if (!call.speaks()) return;
    write_vectors(vectors, width, output);
    const std::size_t unknown = vectors.unknown.size();
    vectors.unknown.resize(std::min<std::size_t>(unknown, 10));
    say(fmt::format("{} vectors of width {}; {} tokens are unknown to the model{}{}", vectors.tokens.size(),
                    width, unknown, unknown > 0 ? ", such as " : "", joined(vectors.unknown, ", ")));
  });
  return 0;
}

}  // namespace shardgrad::tool
