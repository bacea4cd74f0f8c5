#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/retrieval/config/table.h"
#include "shardgrad/apps/retrieval/programs/programs.h"
#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::retrieval {
namespace {

struct Request {
  RecommendConfig config;
  std::string model, output;
  std::vector<std::string> input, items;
  bool similar = false;
  std::optional<std::string> vectors;

  bool is_of_items() const { return similar || vectors == "items"; }
  /// The file that names the rows of a matrix.
  std::string names_path() const { return output + ".csv"; }
};

std::optional<Request> read_request(const cli::Invocation& call) {
  Request request;
  cli::SettingTable table;
  table.add("model", &request.model, "a run folder of train_retrieval, its model/, or a checkpoint");
  table
      .add("input", &request.input,
           "a log of the users and of what they have taken: files, folders or patterns")
      .many();
  table.add("output", &request.output, "a CSV file; by default the standard output");
  table.add("items", &request.items, "files that list the only items to recommend").many();
  table.add("similar", &request.similar, "list the items most like each item of --input, or of the model");
  table.add("vectors", &request.vectors, "write vectors to --output FILE.npy, and their ids to FILE.npy.csv")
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
  if (request.vectors && !request.output.ends_with(".npy")) refuse("`vectors` needs `output FILE.npy`");
  if (!request.vectors && (request.output.ends_with(".npy") || request.output.ends_with(".parquet") ||
                           request.output.ends_with(".gz")))
    refuse("`output`: lists are written as plain CSV, which {} would not be taken for", request.output);
  return request;
}

// On rank 0; the others drop what they are given.
class Output {
 public:
  Output(const std::string& path, const Request& request, const cli::Invocation& call) : world_(call.world) {
    for (const std::vector<std::string>& inputs : {request.input, request.items})
      require_apart(path, inputs, world_);
    world_.together([&] {
      if (call.speaks()) file_ = std::make_unique<cli::OutputFile>(path);
    });
  }

  template <class... Values>
  void print(fmt::format_string<Values...> format, Values&&... values) {
    if (file_) file_->write(fmt::format(format, std::forward<Values>(values)...));
  }
  void finish() {
    world_.together([&] {
      if (file_) file_->finish();
    });
  }

 private:
  Communicator world_;
  std::unique_ptr<cli::OutputFile> file_;
};

Coverage write_lists(Recommender& model, const Request& request, Output& output) {
  const Dataset input = Dataset::files(request.input), allowed = Dataset::files(request.items);
  const auto write = [&](const ListEntry& entry) {
    output.print("{},{},{},{}\n", csv_cell(entry.subject), csv_cell(entry.item), entry.rank, entry.score);
  };
  output.print("{},rank,score\n", request.similar ? "item,similar" : "user,item");
  return request.similar ? model.similar(request.config, input, allowed, write)
                         : model.recommend(request.config, input, allowed, write);
}

Coverage write_vectors(Recommender& model, const Request& request, Output& matrix, Output& names) {
  const VectorSink sink{[&](Index count, Index dim) {
                          matrix.print("{}", npy_header({count, dim}));
                          names.print("{}\n", request.is_of_items() ? "item" : "user");
                        },
                        [&](std::string_view token, std::span<const float> vector) {
                          matrix.print("{}", std::string_view(reinterpret_cast<const char*>(vector.data()),
                                                              vector.size_bytes()));
                          names.print("{}\n", csv_cell(token));
                        }};
  const Dataset input = Dataset::files(request.input);
  return request.is_of_items() ? model.item_vectors(request.config, input, sink)
                               : model.user_vectors(request.config, input, sink);
}

struct WarningsOnly : RunObserver {
  void warning(std::string_view message) override { warn(message); }
};

}  // namespace

int recommend_main(const cli::Invocation& call) {
  const std::optional<Request> request = read_request(call);
  if (!request) return 0;
  WarningsOnly observer;
  CallScope scope(observer, request->config.threads);
  Output output(request->output, *request, call);
  std::optional<Output> names;
  if (request->vectors) names.emplace(request->names_path(), *request, call);

  Recommender model(request->model, call.world);
  const Coverage done =
      names ? write_vectors(model, *request, output, *names) : write_lists(model, *request, output);
  if (request->config.strict) scope.warnings().refuse_any(call.world);
  if (names) names->finish();
  output.finish();
  if (call.speaks())
    say(fmt::format("{} {}; {} are unknown to the model, and {}", done.subjects,
                    request->is_of_items() ? "items" : "users", done.unknown,
                    request->similar || request->vectors ? "were left out" : "got popular items"));
  return 0;
}

}  // namespace shardgrad::retrieval
