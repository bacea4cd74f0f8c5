#include "shardgrad/apps/ctr/predictor.h"

#include <mutex>
#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/io/sources/text/line_source.h"
#include "shardgrad/io/sources/text_rows.h"

namespace shardgrad::ctr {

using namespace detail;

namespace {

// What one call works with.
struct Scorer {
  explicit Scorer(const Network& shared) : network(shared) {}

  Network network;
  // Planning how to read some columns takes longer than scoring a row, and most callers keep theirs.
  std::vector<std::string> columns;
  std::optional<TextRows> rows;
  std::optional<RowScan> scan;

  std::vector<float> score(const RowScan& input) {
    std::vector<float> scores;
    BadRowCount none_allowed;
    input.run(network, none_allowed,
              [&](const Batch& /*batch*/, const BatchOutputs& outputs, bool /*is_last*/) {
                append_scores(network, outputs, scores);
              });
    return scores;
  }
};

}  // namespace

struct Predictor::State {
  State(ModelRegistry registry, const std::filesystem::path& path)
      : models(std::move(registry)), network(load_model(models, path, {}).network) {}

  // Lends one that no other call is using. If the work throws, it is dropped.
  std::vector<float> with_scorer(const std::function<std::vector<float>(Scorer&)>& work) {
    std::unique_ptr<Scorer> scorer;
    if (const std::scoped_lock lock(mutex); !idle.empty()) {
      scorer = std::move(idle.back());
      idle.pop_back();
    }
    if (!scorer) scorer = std::make_unique<Scorer>(network);
    std::vector<float> scores = work(*scorer);
    const std::scoped_lock lock(mutex);
    idle.push_back(std::move(scorer));
    return scores;
  }

  ModelRegistry models;  // a model may refer to its options in there
  Network network;
  std::mutex mutex;
  std::vector<std::unique_ptr<Scorer>> idle;
};

Predictor::Predictor(const std::filesystem::path& model)
    : state_(std::make_unique<State>(ModelRegistry(), model)) {}
Predictor::Predictor(const std::filesystem::path& model, ModelType type)
    : state_(std::make_unique<State>(ModelRegistry(std::move(type)), model)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<std::string> Predictor::outputs() const {
  std::vector<std::string> names;
  for (const Network::OutputInfo& output : state_->network.outputs()) names.push_back(output.name);
  return names;
}

std::vector<float> Predictor::score(const std::vector<std::string>& columns,
                                    const std::vector<std::vector<std::string>>& rows) const {
  return state_->with_scorer([&](Scorer& scorer) {
    const bool has_new_columns = !scorer.scan || columns != scorer.columns;
    if (has_new_columns) {
      scorer.scan.reset();
      scorer.columns = columns;
      scorer.rows.emplace(columns, "the input");
    }
    scorer.rows->show(rows);
    if (has_new_columns)
      scorer.scan.emplace(*scorer.rows, scorer.network.features().data,
                          EncoderOptions{.labels = Labels::optional});
    return scorer.score(*scorer.scan);
  });
}

std::vector<float> Predictor::score_lines(const std::vector<std::string>& lines) const {
  const DataSchema& schema = state_->network.features().data;
  if (!is_sparse(schema.format))
    fail<InputError>("the model was trained on {}, so give it cells by column",
                     shardgrad::detail::to_string(schema.format));
  const LineSource source(lines, schema.hints(Labels::optional), "the input");
  return state_->with_scorer(
      [&](Scorer& scorer) { return scorer.score(RowScan(source, schema, {.labels = Labels::optional})); });
}

}  // namespace shardgrad::ctr
