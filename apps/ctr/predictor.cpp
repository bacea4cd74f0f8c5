#include "shardgrad/apps/ctr/predictor.h"

#include "shardgrad/apps/ctr/network/row_scan.h"
#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/ctr/network/scoreboard.h"
#include "shardgrad/io/data/column_source.h"
#include "shardgrad/io/text/line_source.h"

namespace shardgrad::ctr {

using namespace detail;

struct Predictor::State {
  Network network;

  std::vector<float> score(const Source& source) {
    const RowScan scan(source, network.features().data, {.labels = Labels::optional});
    std::vector<float> scores;
    BadRowCount none_allowed;
    scan.run(network, none_allowed,
             [&](const Batch& /*batch*/, const BatchOutputs& outputs, bool /*is_last*/) {
               append_scores(network, outputs, scores);
             });
    return scores;
  }
};

Predictor::Predictor(const std::filesystem::path& model)
    : state_(std::make_unique<State>(State{load_model({}, model, {}).network})) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<float> Predictor::score(const std::vector<std::string>& columns,
                                    const std::vector<std::vector<std::string>>& rows) {
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (rows[row].size() != columns.size())
      fail<InputError>("row {}: the row has {} cells, not {}", row + 1, rows[row].size(), columns.size());
  }
  std::vector<DataColumn> table;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    std::vector<std::string> cells;
    cells.reserve(rows.size());
    for (const std::vector<std::string>& row : rows) cells.push_back(row[c]);
    table.push_back({columns[c], std::move(cells)});
  }
  return state_->score(ColumnSource(std::move(table), "the input"));
}

std::vector<float> Predictor::score_lines(const std::vector<std::string>& lines) {
  const FileFormat format = state_->network.features().data.format;
  if (!is_sparse(format))
    fail<InputError>("the model was trained on {}, so give it cells by column",
                     shardgrad::detail::to_string(format));
  return state_->score(
      LineSource(lines, state_->network.features().data.hints(Labels::optional), "the input"));
}

}  // namespace shardgrad::ctr
