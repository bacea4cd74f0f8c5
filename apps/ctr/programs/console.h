#pragma once

#include "shardgrad/apps/ctr/observer.h"
#include "shardgrad/apps/runs/program.h"

namespace shardgrad::ctr::detail {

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
