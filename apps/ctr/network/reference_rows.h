#pragma once

// What an explanation holds a row against: up to 256 encoded training rows, without their labels. They must
// be whole rows. With each column drawn by itself, the mean logit was off by up to 2.4 on public data.

#include "shardgrad/io/encode/examples.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// Local. Rows from all over the data, and fewer of them if they are wide. Bad ones are left out.
Examples drawn_rows(const Source& data, const DataSchema& schema);

/// Local. As a model's card holds them.
std::string reference_rows_of(const Source& data, const DataSchema& schema);
Examples read_reference_rows(const std::string& stored, const Inputs& inputs);

}  // namespace shardgrad::ctr::detail
