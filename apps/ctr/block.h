#pragma once

#include <string_view>

#include <memory>
#include "shardgrad/core/ragged.h"
#include "shardgrad/core/random.h"

namespace shardgrad::ctr {

namespace detail {
struct BlockData;
}

/// The examples that one call of a model sees, at least one. A model whose results depend only on its block
/// and its variables gives the same bits on any number of ranks and threads.
class Block {
 public:
  /// Without examples.
  Block();
  explicit Block(const detail::BlockData& data) : data_(&data) {}
  explicit Block(std::shared_ptr<const detail::BlockData> data)
      : data_(data.get()), owned_(std::move(data)) {}

  Index size() const;
  /// The encoded numeric features, [size, schema.numeric_width()].
  const Tensor& numeric() const;
  /// Those of one column, such as a vector: [size, its width].
  Tensor numeric(std::string_view column) const;
  /// The keys of a single-valued field, [size]; see `feature_key`.
  Tensor keys(std::string_view field) const;
  /// The keys of a list-valued field, a bag for each example.
  Ragged list(std::string_view field) const;

  // Each [size, 1]. A target that is missing is 0.
  const Tensor& labels() const;
  const Tensor& target(std::string_view column) const;
  /// For a loss of your own: the target's weight from --task-weights, or 0 where it is missing.
  Tensor task_weights(std::string_view column) const;
  /// For a loss, with --task ranking: where each group's examples start, and the end.
  const std::vector<Index>& groups() const;
  /// For a loss: an output of the model of --teacher, [size, its width]. It holds logits, and not
  /// probabilities.
  const Tensor& teacher(std::size_t output = 0) const;
  /// Of the examples. The trainer applies these itself.
  Tensor weights() const;

  /// A stream of this block and step, for such things as sampled negatives; the same in `declare` as in the
  /// model.
  Random random() const;

  /// For Shardgrad's own layers.
  const detail::BlockData& data() const { return *data_; }

 private:
  const detail::BlockData* data_;
  std::shared_ptr<const detail::BlockData> owned_;
};

}  // namespace shardgrad::ctr
