#pragma once

// What an explanation holds a row against. Real rows would be right, but a model must not give away anybody's
// record. So it keeps rows whose values have been shuffled among them, and each column's mean share of the
// way from those to the real ones. Taking that off a share gives the share against real rows, with no bias
// where columns interact at most in pairs. Without it, the mean logit was off by up to 2.4 on public data.

#include "shardgrad/apps/ctr/network/network.h"

namespace shardgrad::ctr::detail {

struct Reference {
  Examples rows;
  std::map<std::string, std::vector<double>> offsets;  ///< as `Walks::shares`; none for real rows
};

/// Local. Rows from all over the data, and fewer of them if they are wide. Bad ones are left out.
Examples drawn_rows(const Source& data, const DataSchema& schema);

/// A collective that gives the text for a model's card; an empty one if the model cannot be explained.
std::string reference_rows_of(const Source& data, const Network& network);
Reference read_reference_rows(const std::string& stored, const Inputs& inputs);

}  // namespace shardgrad::ctr::detail
