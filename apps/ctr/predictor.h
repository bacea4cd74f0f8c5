#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "shardgrad/apps/ctr/model.h"

namespace shardgrad::ctr {

namespace detail {
class Model;
}

/// Scores rows with a saved model inside this process, without MPI, to the same bits as predict_ctr.
/// Several threads may call it at once. A bad row throws an `InputError`, and a score that is not finite an
/// `Error`.
class Predictor {
 public:
  /// A run folder, its model/, or a checkpoint. A model of a plug-in needs that file.
  explicit Predictor(const std::filesystem::path& model, const std::vector<std::string>& plugins = {});
  /// The same for a model of your own. The `Options` that were saved with it replace any that are given.
  template <class Model, class... Options>
  static Predictor of(const std::filesystem::path& model, const Options&... options) {
    return {detail::type_of<Model>(options...), model};
  }

  /// Scores come row by row, one for each of these.
  std::vector<std::string> outputs() const;

  /// Each row has one cell's text for each of `columns`, which match by name. The label may be absent. The
  /// rows' counts are added to `unknown`, if that is given.
  std::vector<float> score(const std::vector<std::string>& columns,
                           const std::vector<std::vector<std::string>>& rows,
                           UnknownIds* unknown = nullptr) const;
  /// For a model trained on libsvm or libffm: lines of that format.
  std::vector<float> score_lines(const std::vector<std::string>& lines, UnknownIds* unknown = nullptr) const;

 private:
  Predictor(detail::ModelType type, const std::filesystem::path& model);

  std::shared_ptr<const detail::Model> model_;
};

}  // namespace shardgrad::ctr
