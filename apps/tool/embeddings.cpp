#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/analysis/saved_field.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/apps/tool/commands.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::tool {
namespace {

using namespace ctr::detail;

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

void write_vectors(const FieldVectors& vectors, const std::string& path) {
  const Index width = vectors.width;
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

  const SavedField saved(path, field, variable, call.world);
  require_apart(output, input, call.world);
  if (output.ends_with(".npy")) require_apart(output + ".tokens", input, call.world);
  std::vector<std::string> tokens = saved.tokens_in(Dataset::files(input), column, layout);
  drop_tokens_with_line_breaks(tokens);
  FieldVectors vectors = saved.look_up(std::move(tokens));
  call.world.together([&] {
    if (!call.speaks()) return;
    write_vectors(vectors, output);
    const std::size_t unknown = vectors.unknown.size();
    vectors.unknown.resize(std::min<std::size_t>(unknown, 10));
    say(fmt::format("{} vectors of width {}; {} tokens are unknown to the model{}{}", vectors.tokens.size(),
                    vectors.width, unknown, unknown > 0 ? ", such as " : "", joined(vectors.unknown, ", ")));
  });
  return 0;
}

}  // namespace shardgrad::tool
