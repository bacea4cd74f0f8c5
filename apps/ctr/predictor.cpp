#include "shardgrad/apps/ctr/predictor.h"

#include "shardgrad/apps/ctr/network/saved_model.h"

namespace shardgrad::ctr {

Predictor::Predictor(const std::filesystem::path& model, const std::vector<std::string>& plugins)
    : model_(
          std::make_shared<detail::Model>(model, Communicator(), detail::LoadOptions{.plugins = plugins})) {}

Predictor::Predictor(detail::ModelType type, const std::filesystem::path& model)
    : model_(std::make_shared<detail::Model>(model, Communicator(),
                                             detail::LoadOptions{detail::ModelRegistry(std::move(type))})) {}

std::vector<std::string> Predictor::outputs() const { return model_->outputs(); }

std::vector<float> Predictor::score(const std::vector<std::string>& columns,
                                    const std::vector<std::vector<std::string>>& rows,
                                    UnknownIds* unknown) const {
  detail::RequestRows request;
  request.size = std::ssize(rows);
  for (const std::string& name : columns) request.columns.push_back({name});
  for (const std::vector<std::string>& row : rows) {
    if (row.size() != columns.size())
      fail<InputError>("row {}: the row has {} cells, not {}", &row - rows.data() + 1, row.size(),
                       columns.size());
    for (std::size_t c = 0; c < row.size(); ++c) request.columns[c].values.push_back(request.text(row[c]));
  }
  return model_->score(request, unknown);
}

std::vector<float> Predictor::score_lines(const std::vector<std::string>& lines, UnknownIds* unknown) const {
  return model_->score_lines(lines, unknown);
}

}  // namespace shardgrad::ctr
