#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace shardgrad::ctr {

/// Scores rows with a built-in model inside this process, without MPI, to the same bits as predict_ctr.
/// One thread at a time may use it. A bad row throws an `InputError`.
class Predictor {
 public:
  /// A run folder, its model/, or a checkpoint.
  explicit Predictor(const std::filesystem::path& model);
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  /// Each row has one cell's text for each of `columns`, which match by name. The label may be absent.
  std::vector<float> score(const std::vector<std::string>& columns,
                           const std::vector<std::vector<std::string>>& rows);
  /// For a model trained on libsvm or libffm: lines of that format.
  std::vector<float> score_lines(const std::vector<std::string>& lines);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shardgrad::ctr
