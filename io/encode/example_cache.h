#pragma once

#include "shardgrad/dist/comm/shared_memory.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::detail {

/// An encoder's source, which reads no text for rows that some rank of this node has already encoded. It is
/// for training: examples have no groups or copies.
class ExampleCache final : public Source {
 public:
  /// A collective of the node. The encoder must outlive it. Rows that come once `bytes` are full are not
  /// kept, and none are unless all would fit without their lists. Held-out rows are never asked for.
  ExampleCache(const Encoder& encoder, const Inputs& inputs, const RowChoice& holdout,
               const Communicator& node, Index bytes);

  Index size() const override { return text_->size(); }
  Index grain() const override { return text_->grain(); }
  const std::vector<Part>& parts() const override { return text_->parts(); }
  Cells cells(const Row& row) const override { return text_->cells(row); }
  void read(std::span<const RowRange> ranges, RowBuffer& buffer) const override;
  void read_ahead(RowRange range) const override;

  /// Of rows from one call of `read`. Threads may call it together.
  Examples encode(std::span<const Row> rows) const;

 private:
  Index fixed_words() const;
  bool holds(RowRange range) const;
  void keep(std::span<const Row> rows, const Examples& examples) const;
  Examples recall(std::span<const Row> rows) const;

  const Encoder* encoder_;
  const Source* text_;
  RowChoice holdout_;
  Index dense_, fields_, lists_, targets_, weights_, slices_;

  // In words of four bytes: two for the number in use, one for each row's start or 0, and then the records.
  std::optional<SharedMemory> memory_;
  std::span<std::uint32_t> words_;
};

}  // namespace shardgrad::detail
