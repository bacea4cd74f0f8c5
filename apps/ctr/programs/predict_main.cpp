#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/scoring.h"
#include "shardgrad/apps/ctr/programs/console.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"

namespace shardgrad::ctr::detail {
namespace {

std::string csv_header(std::vector<std::string> names, const std::vector<std::string>& outputs) {
  names.insert(names.end(), outputs.begin(), outputs.end());
  std::ranges::transform(names, names.begin(), csv_cell);
  return joined(names, ",") + "\n";
}

std::vector<char> as_lines(const ScoredRows& rows) {
  std::vector<char> text;
  const std::size_t outputs = rows.outputs.size();
  for (std::size_t row = 0; row < rows.scores.size() / outputs; ++row) {
    if (!rows.copies.empty()) text.insert(text.end(), rows.copies[row].begin(), rows.copies[row].end());
    for (std::size_t i = 0; i < outputs; ++i)
      fmt::format_to(std::back_inserter(text), "{}{}", rows.scores[row * outputs + i],
                     i + 1 < outputs ? ',' : '\n');
  }
  return text;
}

// Each rank formats its own rows, and rank 0 writes them all. Every function is a collective.
class ScoreWriter {
 public:
  ScoreWriter(const std::string& path, std::vector<std::string> copied, const Communicator& world)
      : copied_(std::move(copied)), world_(world) {
    on_first_rank([&] { file_.emplace(path); });
  }

  void write(const ScoredRows& rows) {
    std::vector<std::vector<char>> outgoing(world_.size()), shares;
    outgoing[0] = as_lines(rows);
    world_.all_to_all(outgoing, shares);
    on_first_rank([&] {
      if (is_first_batch_ && !copied_.empty()) file_->write(csv_header(copied_, rows.outputs));
      for (const std::vector<char>& share : shares) file_->write({share.data(), share.size()});
      if (rows.is_last) file_->finish();
    });
    is_first_batch_ = false;
  }

 private:
  void on_first_rank(const std::function<void()>& work) const {
    world_.together([&] {
      if (world_.rank() == 0) work();
    });
  }

  std::vector<std::string> copied_;
  Communicator world_;
  std::optional<cli::OutputFile> file_;
  bool is_first_batch_ = true;
};

}  // namespace

int predict_main(const ModelRegistry& models, const cli::Invocation& call) {
  ScoreConfig config;
  std::vector<std::string> input;
  std::string output;
  cli::SettingTable table = settings_of(config);
  table.add("input", &input, "files, folders or patterns; the label may be absent").many();
  table.add("output", &output, "by default the standard output");
  const cli::Usage usage{"Scores rows with a saved model: one line for each, in order.",
                         call.program + " --model runs/first/model --input new.csv --output scores.txt"};
  if (!cli::read_command_line(table, call, usage)) return 0;
  if (config.model.empty() || input.empty())
    fail<InputError>("--model and --input are needed; see {} --help", call.program);
  cli::require_apart(output, input, call.world);

  Console console(call.world);
  ScoreWriter writer(output, config.copy, call.world);
  const ScoreSummary summary = score_with(models, config, Dataset::files(input), console, call.world,
                                          [&](const ScoredRows& rows) { writer.write(rows); });

  if (!summary.evaluation.empty()) console.note(to_text(summary.evaluation));
  return 0;
}

}  // namespace shardgrad::ctr::detail
