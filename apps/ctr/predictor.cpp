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
  return model_->score(columns, rows, unknown);
}

std::vector<float> Predictor::score_lines(const std::vector<std::string>& lines, UnknownIds* unknown) const {
  return model_->score_lines(lines, unknown);
}

}  // namespace shardgrad::ctr
