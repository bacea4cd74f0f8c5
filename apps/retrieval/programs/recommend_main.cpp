#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/apps/retrieval/programs/commands.h"
#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/common_settings.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/output/table_writer.h"

namespace shardgrad::retrieval {
namespace {

struct Request {
  RecommendConfig config;
  std::string model, output;
  std::vector<std::string> input, items, exclude, candidates, plugins;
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
           "the users, as a list or as a log that adds to their histories: files, folders or patterns")
      .many();
  table.add("output", &request.output, "a CSV file, or FILE.parquet; by default the standard output");
  table.add("items", &request.items, "files that list the only items to recommend").many();
  table.add("exclude", &request.exclude, "files of items not to recommend, or of users and such items")
      .many();
  table.add("candidates", &request.candidates, "files of users and the only items to rank for each").many();
  table.add("similar", &request.similar, "list the items most like each item of --input, or of the model");
  table
      .add("vectors", &request.vectors,
           "write vectors to --output FILE.parquet, or to FILE.npy with their ids in FILE.npy.csv")
      .one_of({"users", "items"});
  add_plugin(table, &request.plugins);
  const cli::SettingTable shared = settings_of(request.config);
  for (const cli::Setting& row : shared.rows()) table.add(row);
  if (!cli::read_command_line(
          table, call,
          {"Writes each user's best items, by a model of train_retrieval.",
           call.program + " --model runs/next --input users.csv --top 10 --output top.csv"}))
    return std::nullopt;

  if (request.model.empty()) refuse("`model` is needed; see {} `help`", call.program);
  if (request.input.empty() && !request.is_of_items())
    refuse("`input` is needed: the users; see {} `help`", call.program);
  if (request.vectors &&
      (request.similar || request.items.size() + request.exclude.size() + request.candidates.size() > 0))
    refuse(
        "`vectors` does not go with `similar`, `items`, `exclude` or `candidates`; name the items with "
        "`input`");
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
  const ListRequest lists{Dataset::files(request.input), Dataset::files(request.items),
                          Dataset::files(request.exclude), Dataset::files(request.candidates)};
  constexpr const char* kArrowInt64 = "l";
  world.on_first_rank([&] {
    writer->start({{{request.similar ? "item" : "user"},
                    {request.similar ? "similar" : "item"},
                    {"rank", kArrowInt64},
                    {"source"}},
                   {"score"},
                   std::nullopt,
                   true,
                   1});
  });
  const auto write = [&](const ListEntry& entry) {
    if (writer != nullptr)
      writer->add({entry.subject, entry.item, std::to_string(entry.rank), entry.source}, {&entry.score, 1});
  };
  return request.similar ? model.similar(request.config, lists, write)
                         : model.recommend(request.config, lists, write);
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

}  // namespace

int recommend_main(const ProgramsTowers& own, const cli::Invocation& call) {
  const std::optional<Request> request = read_request(call);
  if (!request) return 0;
  WarningsOnly observer;
  CallScope scope(observer, request->config.threads);
  for (const std::vector<std::string>& inputs :
       {request->input, request->items, request->exclude, request->candidates}) {
    require_apart(request->output, inputs, call.world);
    if (request->format() == TableFormat::npy) require_apart(request->output + ".csv", inputs, call.world);
  }
  std::unique_ptr<TableWriter> writer;
  call.world.on_first_rank([&] {
    writer = std::make_unique<TableWriter>(request->output, request->format(), Communicator(), ".csv");
  });

  Recommender model(request->model, call.world, request->plugins, own);
  const Coverage done = request->vectors ? write_vectors(model, *request, writer.get())
                                         : write_lists(model, *request, writer.get(), call.world);
  if (request->config.strict) scope.warnings().refuse_any(call.world);
  call.world.on_first_rank([&] { writer->finish(); });
  if (!call.speaks()) return 0;
  if (done.rows.without_user > 0)
    say(fmt::format("{} rows name no user, and were passed over", done.rows.without_user));
  if (done.rows.lacks_items)
    say(advice("the input has no column of items, so it only names users; see `item`"));
  if (done.rows.with_items > 0)
    say(fmt::format("{} rows have an item, of which the model does not know {}", done.rows.with_items,
                    done.rows.with_unknown_items));
  say(fmt::format("{} {}; {} are unknown to the model, and {}", done.subjects,
                  request->is_of_items() ? "items" : "users", done.unknown,
                  request->similar || request->vectors ? "were left out" : "got popular items"));
  return 0;
}

}  // namespace shardgrad::retrieval
