#pragma once

#include "shardgrad/apps/cli/command_line.h"
#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/ctr/observer.h"
#include "shardgrad/apps/runs/program.h"

namespace shardgrad::ctr::detail {

// The bodies of whole programs, which return their exit status.
int train_main(const ModelRegistry& own, const cli::Invocation& call);
int predict_main(const ModelRegistry& models, const cli::Invocation& call);

/// Those of a user's program, or else those that the flags `plugin` and `model` choose.
ModelRegistry models_to_train(const ModelRegistry& own, const cli::Invocation& call);
constexpr const char* kComparePurpose =
    "Compares two models on the same rows; status 1 if NEW is significantly worse.";
constexpr const char* kImportancePurpose = "Shows how much the loss rises when each column is shuffled.";
constexpr const char* kExplainPurpose = "Shows each column's share of one row's score.";
int backtest_main(const ModelRegistry& own, const cli::Invocation& call);
int compare_main(const ModelRegistry& own, const cli::Invocation& call);
int importance_main(const ModelRegistry& own, const cli::Invocation& call);
int explain_main(const ModelRegistry& own, const cli::Invocation& call);

using namespace shardgrad::detail;

class Console final : public ConsoleBase<Observer> {
 public:
  using ConsoleBase::ConsoleBase;

  void started(const RunStart& start) override;
  void progress(const Progress& now) override;

 private:
  TrainConfig config_;
};

std::string to_text(const Summary& summary);
/// One line for each output.
std::string to_text(const Evaluation& evaluation);

}  // namespace shardgrad::ctr::detail
