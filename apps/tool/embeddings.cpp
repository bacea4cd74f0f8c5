#include <unordered_set>

#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/train/run_folder.h"
#include "shardgrad/apps/ctr/train/run_state.h"
#include "shardgrad/apps/tool/commands.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/feature_key.h"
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

  void add(const Dataset& data) {
    std::vector<int> cells;
    for (const SourceFile& source : data.files()) cells.push_back(cell_in(source));
    RecordBuffer buffer;
    for (Index first = 0; first < data.size(); first += kPieceRows) {
      const RecordRange range{first, std::min(data.size(), first + kPieceRows)};
      data.read({&range, 1}, buffer);
      for (const Record& record : buffer.records) {
        if (!add_record(record, data.files()[record.file].layout, cells[record.file]))
          fail<InputError>("{}: the row cannot be split as the others are", data.place_of(record));
      }
    }
  }

  std::vector<std::string> tokens;

 private:
  int cell_in(const SourceFile& source) const {
    const Layout& layout = source.layout;
    if (layout.width <= 1) return 0;
    return require_cell(layout.names.empty()
                            ? cell_names(*schema_, layout, bind_cells(*schema_, layout, source.path, true))
                            : layout.names,
                        column_, "--column", source.path);
  }

  bool add_record(const Record& record, const Layout& layout, int cell) {
    if (layout.dialect.sparse()) {
      if (line_.split(record.view(), layout.format == Format::libffm)) return false;
      for (std::size_t i = 0; i < line_.entries.size(); ++i) {
        if (&schema_->columns[sparse_.column_of(line_.entries[i], i)] == field_)
          add_token(line_.entries[i].index);
      }
      return true;
    }
    if (splitter_.split(record.view(), layout.dialect.separator) != nullptr ||
        std::ssize(splitter_.cells()) != layout.width)
      return false;
    const std::string_view text = splitter_.cells()[cell];
    const bool comma = layout.dialect.decimal_comma();
    if (field_->list_separator != 0) {
      for_each_list_id(text, field_->list_separator, [&](std::string_view id) { add_token(id); });
    } else {
      add_token(field_->role == Role::whole ? whole_number(text, comma).value_or(text)
                                            : id_token(text, comma));
    }
    return true;
  }

  void add_token(std::string_view token) {
    if (!token.empty() && seen_.insert(hash_text(token)).second) tokens.emplace_back(token);
  }

  const DataSchema* schema_;
  const Column* field_;
  std::string column_;
  SparseBinding sparse_;
  CellSplitter splitter_;
  SparseRecord line_;
  std::unordered_set<std::uint64_t> seen_;
};

std::string table_for(const Checkpoint& model, const std::string& field) {
  std::vector<std::string> tables;
  for (const SavedVariable& variable : model.variables()) {
    if (variable.name == "pretrained/" + lower(field)) return variable.name;
    if (variable.name.ends_with("/table")) tables.push_back(variable.name);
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

Vectors look_up(const AnyVariable& table, const std::string& field, std::vector<std::string> tokens,
                Index width) {
  Vectors found;
  const Index pieces = table.table()->communicator().max((std::ssize(tokens) + kPieceRows - 1) / kPieceRows);
  for (Index first = 0; first < pieces * kPieceRows; first += kPieceRows) {
    std::vector<Index> keys;
    for (Index i = first; i < std::min(std::ssize(tokens), first + kPieceRows); ++i) {
      const Index key = feature_key(field, tokens[i]);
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
  OutputFile file(path);
  if (path.ends_with(".npy")) {
    file.write(npy_header({std::ssize(vectors.tokens), width}));
    file.write({reinterpret_cast<const char*>(vectors.values.data()), vectors.values.size() * sizeof(float)});
    OutputFile names(path + ".tokens");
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
  LayoutFlags layout;
  FlagSet flags;
  flags.add_positional("MODEL", &path, "a model, a checkpoint or a run folder");
  flags.add("field", &field, "whose vectors to write").no_default();
  flags.add("input", &input, "files that hold the tokens: data as for training, or one token a line").many();
  flags.add("column", &column, "their column of tokens; by default the field's name").no_default();
  flags
      .add("output", &output,
           "word2vec text, on the standard output by default; FILE.npy also writes FILE.npy.tokens")
      .no_default();
  flags.add("variable", &variable, "the table, where a model has several").no_default();
  layout.add_to(flags);
  if (!call.read(flags)) return 0;
  if (field.empty() || input.empty())
    fail<InputError>("--field and --input are needed; see shardgrad embeddings --help");

  const Checkpoint model(model_in(path), call.world);
  const DataSchema schema = ModelCard::from(model.metadata(), path).schema;
  const Column& spec = schema.columns[schema.require(field, "--field")];
  if (spec.role != Role::categorical && spec.role != Role::whole && spec.role != Role::list)
    fail<InputError>("--field: column {} has no ids in this model", quote(field));
  LayoutHints hints = schema.hints();
  hints.names.push_back(column.empty() ? field : column);
  const Dataset data(call.world, input, layout.applied_to(hints));
  require_apart(output, data, call.world);
  TokenList list(schema, spec, hints.names.back());
  call.world.together([&] {
    if (call.speaks()) list.add(data);
  });

  const AnyVariable table =
      model.load(VariableStore(call.world), variable.empty() ? table_for(model, field) : variable);
  if (table.shape().rank() != 2 || table.dtype() != DType::float32)
    fail<InputError>("--variable: '{}' is not a table", table.name());
  // The last value in a row of a built-in model's table may be its linear weight.
  const bool has_linear = table.name() == "embedding/table" &&
                          table.shape()[1] == std::stoll(model.metadata().at("flag/dim")) + 1;
  const Index width = table.shape()[1] - (has_linear ? 1 : 0);
  Vectors vectors = look_up(table, std::string(schema.key_field(field)), std::move(list.tokens), width);
  call.world.together([&] {
    if (!call.speaks()) return;
    write_vectors(vectors, width, output);
    const std::size_t unknown = vectors.unknown.size();
    vectors.unknown.resize(std::min<std::size_t>(unknown, 10));
    fmt::print(stderr, "{} vectors of width {}; {} tokens are unknown to the model{}{}\n",
               vectors.tokens.size(), width, unknown, unknown > 0 ? ", such as " : "",
               joined(vectors.unknown, ", "));
  });
  return 0;
}

}  // namespace shardgrad::tool
