#pragma once

// What an explanation holds a row against. A model keeps a few hundred encoded rows for that, in which each
// column is drawn from the training data by itself, so that no row is anyone's record.

#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

struct ExampleAt {
  const Examples* examples;
  Index row;
};

/// `base`, with each example's features of each column taken from where `pick` says.
Examples with_features(Examples base, const Inputs& inputs,
                       const std::function<ExampleAt(Index row, std::size_t column)>& pick);

/// So many examples without features or labels.
Examples unlabelled_examples(Index size, const DataSchema& schema);

/// Local. Rows from all over the data, and fewer of them if they are wide. Bad ones are left out.
Examples drawn_rows(const Source& data, const DataSchema& schema);

/// Local. As a model's card holds them.
std::string reference_rows_of(const Source& data, const DataSchema& schema);
Examples read_reference_rows(const std::string& stored, const Inputs& inputs);

}  // namespace shardgrad::ctr::detail
