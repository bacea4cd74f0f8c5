#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/output/table_writer.h"

namespace shardgrad::retrieval {
namespace {

struct Request {
  RecommendConfig config;
  std::string model, output;
  std::vector<std::string> input, items;
  bool similar = false;
  std::optional<std::string> vectors;

  bool is_of_items() const { return similar || vectors == "items"; }
  TableFormat format() const { return format_of(output, TableFormat::csv); }
};

std::optional<Request> read_request(const cli::Invocation& call) {
  Request request;
  cli::SettingTable table;
  table.add("model", &request.model, "a run folder of train_retrieval, its model/, or a checkpoint");
  table
      .add("input", &request.input,
           "a log of the users and of what they have taken: files, folders or patterns")
      .many();
  table.add("output", &request.output, "a CSV file, or FILE.parquet; by default the standard output");
  table.add("items", &request.items, "files that list the only items to recommend").many();
  table.add("similar", &request.similar, "list the items most like each item of --input, or of the model");
  table
      .add("vectors", &request.vectors,
           "write vectors to --output FILE.parquet, or to FILE.npy with their ids in FILE.npy.csv")
      .one_of({"users", "items"});
  const cli::SettingTable shared = settings_of(request.config);
  for (const cli::Setting& row : shared.rows()) table.add(row);
  if (!cli::read_command_line(
          table, call,
          {"Writes each user's best items, by a model of train_retrieval.",
           call.program + " --model runs/next --input log.csv --top 10 --output top.csv"}))
    return std::nullopt;

  if (request.model.empty()) refuse("`model` is needed; see {} `help`", call.program);
  if (request.input.empty() && !request.is_of_items())
    refuse("`input` is needed: the users; see {} `help`", call.program);
  if (request.vectors && (request.similar || !request.items.empty()))
    refuse("`vectors` does not go with `similar` or `items`; name the items with `input`");
  if (request.vectors && request.format() == TableFormat::csv)
    refuse("`vectors` needs `output FILE.npy` or FILE.parquet");
  if (!request.vectors && (request.format() == TableFormat::npy || request.output.ends_with(".gz")))
    refuse("`output`: lists are written as plain CSV or as Parquet, which {} would not be taken for",
           request.output);
  return request;
}

// Every rank is told all results, but only rank 0 has a `writer`.

Coverage write_lists(Recommender& model, const Request& request, TableWriter* writer,
                     const Communicator& world) {
  const Dataset input = Dataset::files(request.input), allowed = Dataset::files(request.items);
  constexpr const char* kArrowInt64 = "l";
  world.on_first_rank([&] {
    writer->start(
        {{{request.similar ? "item" : "user"}, {request.similar ? "similar" : "item"}, {"rank", kArrowInt64}},
         {"score"}});
  });
  const auto write = [&](const ListEntry& entry) {
    if (writer != nullptr)
      writer->add({entry.subject, entry.item, std::to_string(entry.rank)}, {&entry.score, 1});
  };
  return request.similar ? model.similar(request.config, input, allowed, write)
                         : model.recommend(request.config, input, allowed, write);
}

Coverage write_vectors(Recommender& model, const Request& request, TableWriter* writer) {
  const auto start = [&](Index count, Index dim) {
    if (writer != nullptr)
      writer->start({{{request.is_of_items() ? "item" : "user"}}, numbered_columns(dim), count});
  };
  const auto write = [&](std::string_view token, std::span<const float> vector) {
    if (writer != nullptr) writer->add({token}, vector);
  };
  const Dataset input = Dataset::files(request.input);
  return request.is_of_items() ? model.item_vectors(request.config, input, {start, write})
                               : model.user_vectors(request.config, input, {start, write});
}

struct WarningsOnly : RunObserver {
  void warning(std::string_view message) override { warn(message); }
};

int recommend_main(const cli::Invocation& call) {
  const std::optional<Request> request = read_request(call);
  if (!request) return 0;
  WarningsOnly observer;
  CallScope scope(observer, request->config.threads);
  for (const std::vector<std::string>& inputs : {request->input, request->items}) {
    require_apart(request->output, inputs, call.world);
    if (request->format() == TableFormat::npy) require_apart(request->output + ".csv", inputs, call.world);
  }
  std::unique_ptr<TableWriter> writer;
  call.world.on_first_rank([&] {
    writer = std::make_unique<TableWriter>(request->output, request->format(), Communicator(), ".csv");
  });

  Recommender model(request->model, call.world);
  const Coverage done = request->vectors ? write_vectors(model, *request, writer.get())
                                         : write_lists(model, *request, writer.get(), call.world);
  if (request->config.strict) scope.warnings().refuse_any(call.world);
  call.world.on_first_rank([&] { writer->finish(); });
  if (call.speaks())
    say(fmt::format("{} {}; {} are unknown to the model, and {}", done.subjects,
                    request->is_of_items() ? "items" : "users", done.unknown,
                    request->similar || request->vectors ? "were left out" : "got popular items"));
  return 0;
}

}  // namespace
}  // namespace shardgrad::retrieval

int main(int argc, char** argv) {
  return shardgrad::cli::run_program(argc, argv, shardgrad::retrieval::recommend_main);
}
