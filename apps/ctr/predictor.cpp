#include "shardgrad/apps/ctr/predictor.h"

#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/io/data/text_rows.h"
#include "shardgrad/io/text/line_source.h"

namespace shardgrad::ctr {

using namespace detail;

struct Predictor::State {
  explicit State(Network loaded) : network(std::move(loaded)) {}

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

Predictor::Predictor(const std::filesystem::path& model)
    : state_(std::make_unique<State>(load_model({}, model, {}).network)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<float> Predictor::score(const std::vector<std::string>& columns,
                                    const std::vector<std::vector<std::string>>& rows) {
  if (!state_->scan || columns != state_->columns) {
    state_->scan.reset();
    state_->columns = columns;
    state_->rows.emplace(columns, "the input").show(rows);
    state_->scan.emplace(*state_->rows, state_->network.features().data,
                         EncoderOptions{.labels = Labels::optional});
  }
  state_->rows->show(rows);
  return state_->score(*state_->scan);
}

std::vector<float> Predictor::score_lines(const std::vector<std::string>& lines) {
  const FileFormat format = state_->network.features().data.format;
  if (!is_sparse(format))
    fail<InputError>("the model was trained on {}, so give it cells by column",
                     shardgrad::detail::to_string(format));
  const DataSchema& schema = state_->network.features().data;
  const LineSource source(lines, schema.hints(Labels::optional), "the input");
  return state_->score(RowScan(source, schema, {.labels = Labels::optional}));
}

}  // namespace shardgrad::ctr
