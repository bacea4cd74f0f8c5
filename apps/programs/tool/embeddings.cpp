#include "shardgrad/apps/ctr/analysis/field_vectors.h"
#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/output/table_writer.h"

namespace shardgrad::tool {
namespace {

using namespace ctr::detail;

// Text has one token a line, and such a token would shift all that follow it.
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

void write_vectors(const FieldVectors& vectors, const std::string& path) {
  TableWriter writer(path, format_of(path, TableFormat::words), {}, ".tokens");
  writer.start({{{"token"}}, numbered_columns(vectors.width), std::ssize(vectors.tokens)});
  for (Index i = 0; i < std::ssize(vectors.tokens); ++i)
    writer.add({vectors.tokens[i]}, std::span(vectors.values).subspan(i * vectors.width, vectors.width));
  writer.finish();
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
  flags.add(
      "output", &output,
      "word2vec text, on the standard output by default; or FILE.parquet; or FILE.npy, with FILE.npy.tokens");
  flags.add("variable", &variable, "the table, where a model has several");
  cli::add_layout(flags, layout);
  if (!call.read(flags)) return 0;
  if (field.empty() || input.empty())
    fail<InputError>("--field and --input are needed; see shardgrad embeddings --help");

  const Model model(path, call.world, {.builds_network = false});
  require_apart(output, input, call.world);
  if (output.ends_with(".npy")) require_apart(output + ".tokens", input, call.world);
  std::vector<std::string> tokens = tokens_of_field(model, field, Dataset::files(input), column, layout);
  if (format_of(output, TableFormat::words) != TableFormat::parquet) drop_tokens_with_line_breaks(tokens);
  FieldVectors vectors = vectors_of_field(model, field, std::move(tokens), variable);
  call.world.on_first_rank([&] {
    write_vectors(vectors, output);
    const std::size_t unknown = vectors.unknown.size();
    vectors.unknown.resize(std::min<std::size_t>(unknown, 10));
    say(fmt::format("{} vectors of width {}; {} tokens are unknown to the model{}{}", vectors.tokens.size(),
                    vectors.width, unknown, unknown > 0 ? ", such as " : "", joined(vectors.unknown, ", ")));
  });
  return 0;
}

}  // namespace shardgrad::tool
