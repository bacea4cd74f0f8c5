#include "shardgrad/apps/ctr/config/table.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/output/table_writer.h"

namespace shardgrad::ctr::detail {
namespace {

// Empty unless all parts agree on it.
std::string arrow_format_of(const Source& data, const std::string& column) {
  std::set<std::string> formats;
  for (const Part& part : data.parts()) {
    const auto cell = std::ranges::find_if(part.names, std::bind_front(same_name, column));
    formats.insert(part.arrow_formats.empty() ? "" : part.arrow_formats.at(cell - part.names.begin()));
  }
  formats.erase("n");
  return formats.size() == 1 ? *formats.begin() : "";
}

ScoreSinks sinks_into(TableWriter& writer, TableFormat format, const std::vector<std::string>& copied) {
  const auto start = [&](const Source& data, const std::vector<std::string>& outputs) {
    TableColumns columns{.numbers = outputs, .rows = data.size(), .has_header = !copied.empty()};
    for (const std::string& name : copied)
      columns.texts.push_back({name, arrow_format_of(data, name), has_verbatim(data, name)});
    writer.start(columns);
  };
  const auto write = [&](const ScoredRows& rows) {
    const std::size_t width = rows.outputs.size();
    for (std::size_t row = 0; row < rows.scores.size() / width; ++row)
      writer.add_csv(copied.empty() ? "" : rows.copies[row],
                     std::span(rows.scores).subspan(row * width, width));
    rows.is_last ? writer.finish() : writer.flush();
  };
  return {start, write, format == TableFormat::parquet};
}

}  // namespace

int predict_main(const ModelRegistry& models, const cli::Invocation& call) {
  ScoreConfig config;
  std::vector<std::string> input;
  std::string output;
  bool shows_unknown = false;
  cli::SettingTable table = settings_of(config);
  table.add("input", &input, "files, folders or patterns; the label may be absent").many();
  table.add("output", &output,
            "by default the standard output; FILE.parquet and FILE.npy are written in those formats");
  table.add("unknown-share", &shows_unknown,
            "say how many of the ids the model does not know, even if most are known");
  const cli::Usage usage{"Scores rows with a saved model: one line for each, in order.",
                         call.program + " --model runs/first/model --input new.csv --output scores.txt"};
  if (!cli::read_command_line(table, call, usage)) return 0;
  if (config.model.empty() || input.empty())
    fail<InputError>("--model and --input are needed; see {} --help", call.program);
  require_apart(output, input, call.world);
  for (const Join& join : *config.join) require_apart(output, join.rows.paths(), call.world);

  Console console(call.world);
  const TableFormat format = format_of(output, TableFormat::csv);
  if (format == TableFormat::npy && !config.copy.empty())
    fail<InputError>("--copy does not go with {}, which can hold only numbers", output);
  TableWriter writer(output, format, call.world);
  const ScoreSummary summary = score_with(models, config, Dataset::files(input), console, call.world,
                                          sinks_into(writer, format, config.copy));

  for (const std::string& note : summary.notes) console.note(note);
  if (const UnknownIds& ids = summary.unknown_ids; shows_unknown || ids.share() > 0.5)
    console.note(fmt::format("{:.3g}% of the ids are unknown to the model ({} of {})", 100 * ids.share(),
                             ids.unknown, ids.ids));
  if (!summary.evaluation.empty()) console.note(to_text(summary.evaluation));
  return 0;
}

}  // namespace shardgrad::ctr::detail
