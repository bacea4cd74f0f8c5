#pragma once

// The JSON bodies of requests. Numbers stay the texts that they were sent as, so a 64-bit id loses no digit.

#include <unordered_map>

#include "shardgrad/apps/retrieval/rank/user_request.h"
#include "shardgrad/apps/serve/limits.h"

namespace shardgrad::serve {

using detail::RequestRows;

/// The columns that a click model takes.
struct ModelInputs {
  struct Column {
    std::string name;
    bool is_numeric = false;
    std::optional<Index> list_length;  ///< -1 for any
    bool is_joined = false;            ///< a side table gives it, unless the request does
  };

  void add(Column column);

  std::vector<Column> columns;
  std::unordered_map<std::string, std::size_t> places;  ///< by name in lower case
};

struct Instances {
  RequestRows rows;
  bool is_by_column = false;
};

// These throw an `InputError` that names the place. The body gets some padding.

Instances read_instances(std::string& body, const ModelInputs& inputs, const Limits& limits);

struct ListOrder {
  retrieval::UserRequest request;
  std::optional<std::string> rerank;
  std::optional<Index> candidates;
};
ListOrder read_list_order(std::string& body, const Limits& limits);

/// Throws if the shared values make the rows larger than a body may be, and gives their lists a limit to
/// match.
RequestRows limited(RequestRows rows, Index most_bytes);

}  // namespace shardgrad::serve
