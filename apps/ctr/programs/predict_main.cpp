#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/parallel.h"
#include "shardgrad/dist/run.h"

namespace shardgrad::ctr::detail {
namespace {

struct PredictFlags {
  std::string model, output, group_by, table_memory;
  std::vector<std::string> input, copy;
  LayoutFlags layout;
  Index threads = 0;

  bool read(const std::vector<std::string>& arguments, bool speaks) {
    FlagSet flags;
    flags.add("model", &model, "a run folder, its model/, or a checkpoint").no_default();
    flags.add("input", &input, "files, folders or patterns; the label may be absent").many();
    flags.add("output", &output, "by default the standard output").no_default();
    flags.add("copy", &copy, "write a CSV, with these columns beside the score").no_default();
    flags.add("group-by", &group_by, "with labels, also report the AUC within the groups of this column")
        .no_default();
    layout.add_to(flags);
    flags
        .add("table-memory", &table_memory,
             "such as 8G: memory for rows on each rank; the others go to $TMPDIR")
        .no_default();
    flags.add("threads", &threads, "for each rank; by default its share of the cores")
        .range(1, 1024)
        .no_default();
    const std::string program = program_name(arguments);
    if (!flags.read({program, "Scores rows with a saved model: one line for each, in order.",
                     program + " --model runs/first/model --input new.csv --output scores.txt"},
                    arguments, speaks))
      return false;
    if (model.empty() || input.empty())
      fail<InputError>("--model and --input are needed; see {} --help", program);
    return true;
  }
};

std::string csv_header(const std::vector<std::string>& copied, const Network& network) {
  std::vector<std::string> names = copied;
  for (const Network::OutputInfo& output : network.outputs()) names.push_back(output.name);
  for (std::string& name : names) {
    if (name.find_first_of(",\"\n") == std::string::npos) continue;
    for (std::size_t at = name.find('"'); at != std::string::npos; at = name.find('"', at + 2))
      name.insert(at, 1, '"');
    name = fmt::format("\"{}\"", name);
  }
  return joined(names, ",") + "\n";
}

std::vector<char> format_batch(const Network& network, const std::vector<std::vector<Tensor>>& results) {
  std::vector<char> text;
  for (std::size_t b = 0; b < results.size(); ++b) {
    const Examples& examples = network.blocks()[b].examples;
    for (Index e = 0; e < examples.size; ++e) {
      if (!examples.copies.empty())
        text.insert(text.end(), examples.copies[e].begin(), examples.copies[e].end());
      for (std::size_t i = 0; i < results[b].size(); ++i) {
        fmt::format_to(std::back_inserter(text), "{}{}",
                       score_of(network.outputs()[i].task, results[b][i].data<float>()[e]),
                       i + 1 < results[b].size() ? ',' : '\n');
      }
    }
  }
  return text;
}

int predict(const ModelType& type, const std::vector<std::string>& arguments, const Communicator& world) {
  PredictFlags flags;
  if (!flags.read(arguments, world.rank() == 0)) return 0;
  if (flags.threads > 0) set_thread_count(static_cast<int>(flags.threads));
  const SavedModel model(type, flags.model, world, flags.table_memory);
  Network& network = *model.network;
  LayoutHints hints = flags.layout.applied_to(model.card.schema.hints());
  hints.keeps_empty_rows = true;  // or scores would slip against rows
  const Dataset data(world, flags.input, hints);
  const RowScan rows(data, model.card.schema,
                     {.targets_optional = true, .group = flags.group_by, .copy = flags.copy});
  world.together([&] { warn_of_doubtful_numbers(data, model.card.schema); });

  std::optional<OutputFile> output;
  const auto on_output = [&](const std::function<void(OutputFile&)>& work) {
    world.together([&] {
      if (world.rank() == 0) work(output ? *output : output.emplace(flags.output));
    });
  };
  require_apart(flags.output, data, world);
  on_output([&](OutputFile& file) {
    if (!flags.copy.empty()) file.write(csv_header(flags.copy, network));
  });
  Scoreboard board(network);
  BadRowCount bad_rows{.remedy = ""};
  Index labelled = 0;
  rows.for_each_batch(network, bad_rows, [&] {
    const std::vector<std::vector<Tensor>> results = network.evaluate();
    board.add(results);
    for (const BlockData& block : network.blocks())
      labelled += std::ranges::count_if(block.examples.weights.span<float>(),
                                        [](float weight) { return weight > 0; });
    std::vector<std::vector<char>> outgoing(world.size()), parts;
    outgoing[0] = format_batch(network, results);
    world.all_to_all(outgoing, parts);
    on_output([&](OutputFile& file) {
      for (const std::vector<char>& part : parts) file.write({part.data(), part.size()});
    });
  });
  const Evaluation evaluation = board.finish();
  on_output(&OutputFile::finish);
  if (world.sum(labelled) > 0 && world.rank() == 0) fmt::print(stderr, "{}", to_text(evaluation));
  return 0;
}

}  // namespace

int predict_main(const ModelType& type, const std::vector<std::string>& arguments) {
  return run([&](const Communicator& world) { return predict(type, arguments, world); });
}

}  // namespace shardgrad::ctr::detail
