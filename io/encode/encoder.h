#pragma once

#include <span>

#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/schema/binding.h"

namespace shardgrad::detail {

/// Where a row stands among the others.
struct RowPlace {
  Index number;
  std::optional<double> time;
  std::optional<Index> group;
};

struct EncoderOptions {
  Labels labels = Labels::required;
  std::string group;                             ///< a column to hash into `groups`
  std::vector<std::string> copy;                 ///< columns for `copies`
  std::string copy_setting = "copy";             ///< the setting that names those, for messages
  double negative_weight = 1;                    ///< a factor on the weight of rows whose label is 0
  double weight_scale = 1;                       ///< a factor on all weights
  std::function<int(const RowPlace&)> slice_of;  ///< for `slices`
  const DataSchema* twin = nullptr;              ///< for `twin`
};

/// Makes features of a source's cells. Threads may encode together.
class Encoder {
 public:
  /// Throws if a part lacks a column. The schema and the source must outlive the encoder.
  Encoder(const DataSchema& schema, const Source& source, EncoderOptions options = {});

  const Source& source() const { return *source_; }
  const DataSchema& schema() const { return *schema_; }
  /// Whether examples have `weights`.
  bool has_weights() const;
  Examples encode(std::span<const Row> rows) const;
  /// Only the rows whose numbers are wanted.
  Examples encode(std::span<const Row> rows, const std::function<bool(Index)>& is_wanted) const;

 private:
  struct Plans;
  class Writer;

  Examples encode_alone(std::span<const Row> rows) const;

  const DataSchema* schema_;
  const Source* source_;
  EncoderOptions options_;
  std::shared_ptr<const Plans> plans_;
  std::shared_ptr<const Encoder> twin_;
};

}  // namespace shardgrad::detail
