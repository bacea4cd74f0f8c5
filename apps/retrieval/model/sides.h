#pragma once

// The two sides of a model. One makes vectors of users and the other of items, and a score is their product.

#include "shardgrad/apps/retrieval/config/config.h"
#include "shardgrad/dist/attention.h"
#include "shardgrad/dist/lookup.h"

namespace shardgrad::retrieval {

/// A user or an item: its key, and the keys of its features or of the items in its history.
struct Subject {
  Index key;
  std::span<const Index> entries;
};

/// Those of a block.
struct SideInputs {
  SideInputs() = default;
  explicit SideInputs(std::span<const Subject> subjects);

  Index size() const { return entries.bags(); }

  Tensor keys;
  Ragged entries;
};

class Side {
 public:
  virtual ~Side() = default;

  /// A row for each subject or, from a side that reads histories, for each entry.
  virtual Var vectors(const SideInputs& inputs) const = 0;
  void declare(const SideInputs& inputs, const Declaration& ids) const;

  // The tables in which it looks them up, if it does.
  std::optional<DynamicVariable> key_table, entry_table;
};

/// A vector for each id. Features, if there are any, are added to it, and the sum passes through a hidden
/// layer.
class Tower final : public Side {
 public:
  Tower(const Scope& vars, const TrainConfig::Model& model, bool has_features);
  Var vectors(const SideInputs& inputs) const override;

 private:
  std::optional<Mlp> layers_;
  double dropout_;
};

/// SASRec (Kang and McAuley, 2018): causal self-attention over a history, whose items have the item side's
/// vectors.
class HistoryReader final : public Side {
 public:
  HistoryReader(const Scope& vars, const TrainConfig::Model& model, const DynamicVariable& items);
  Var vectors(const SideInputs& inputs) const override;

 private:
  Variable positions_;
  LayerNorm input_norm_, output_norm_;
  std::vector<TransformerBlock> blocks_;
  double dropout_;
};

}  // namespace shardgrad::retrieval
