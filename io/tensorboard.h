#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "shardgrad/autograd/tape.h"
#include "shardgrad/dist/communicator.h"
#include "shardgrad/dist/variable.h"

namespace shardgrad {

/// Writes TensorBoard event files. Every rank makes one, and rank 0 writes. Making it and `histogram` are
/// collectives.
class TensorBoard {
 public:
  /// With `resumed_at`, events of later steps are removed from the folder, so that curves go on without a
  /// repeat.
  explicit TensorBoard(const std::filesystem::path& folder, const Communicator& communicator = {},
                       std::optional<Index> resumed_at = {});

  void scalar(std::string_view tag, Index step, double value);
  /// Of the variable's weights, under its name. Beyond two million, it takes an even sample of them.
  void histogram(const AnyVariable& variable, Index step);
  /// Names, ops and shapes, as from `Tape::graph()`, and never values.
  void graph(const std::vector<GraphNode>& nodes);
  /// Waits until all events so far are on disk.
  void sync() const;

 private:
  struct Output;
  void write_event(Index step, const std::string& fields);

  Communicator communicator_;
  std::shared_ptr<Output> output_;  // on rank 0
};

}  // namespace shardgrad
