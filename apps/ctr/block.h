#pragma once

#include <string_view>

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
  explicit Block(const detail::BlockData& data) : data_(&data) {}

  Index size() const;
  /// The encoded numeric features, [size, schema.numeric_width()].
  const Tensor& numeric() const;
  /// The keys of a single-valued field, [size]; see `feature_key`.
  Tensor keys(std::string_view field) const;
  /// The keys of a list-valued field, a bag for each example.
  Ragged list(std::string_view field) const;

  // Each [size, 1]. When predicting, an absent target is 0.
  const Tensor& labels() const;
  const Tensor& target(std::string_view column) const;

  /// A stream of this block and step, for such things as sampled negatives; the same in `declare` as in the
  /// model.
  Random random() const;

  /// For Shardgrad's own layers.
  const detail::BlockData& data() const { return *data_; }

 private:
  const detail::BlockData* data_;
};

}  // namespace shardgrad::ctr
