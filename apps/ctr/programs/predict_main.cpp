#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/scoring.h"
#include "shardgrad/apps/ctr/programs/console.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/apps/ctr/programs/score_writer.h"
#include "shardgrad/core/error.h"

namespace shardgrad::ctr::detail {

int predict_main(const ModelRegistry& models, const cli::Invocation& call) {
  ScoreConfig config;
  std::vector<std::string> input;
  std::string output;
  cli::SettingTable table = settings_of(config);
  table.add("input", &input, "files, folders or patterns; the label may be absent").many();
  table.add("output", &output, "by default the standard output; FILE.parquet is written as Parquet");
  const cli::Usage usage{"Scores rows with a saved model: one line for each, in order.",
                         call.program + " --model runs/first/model --input new.csv --output scores.txt"};
  if (!cli::read_command_line(table, call, usage)) return 0;
  if (config.model.empty() || input.empty())
    fail<InputError>("--model and --input are needed; see {} --help", call.program);
  require_apart(output, input, call.world);

  Console console(call.world);
  ScoreWriter writer(output, config.copy, call.world);
  const ScoreSummary summary = score_with(
      models, config, Dataset::files(input), console, call.world,
      {std::bind_front(&ScoreWriter::start, &writer), std::bind_front(&ScoreWriter::write, &writer)});

  if (!summary.evaluation.empty()) console.note(to_text(summary.evaluation));
  return 0;
}

}  // namespace shardgrad::ctr::detail
