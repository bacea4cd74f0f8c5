#pragma once

// One user's list, as a server asks for it.

#include "shardgrad/apps/retrieval/rank/recommender.h"
#include "shardgrad/io/sources/request_rows.h"

namespace shardgrad::retrieval {

struct UserRequest {
  std::string user;  ///< missing for a guest
  std::optional<Index> top;
  std::vector<std::string> history;  ///< the oldest first
  std::vector<std::string> exclude;
  std::optional<std::vector<std::string>> items;
  RequestRows context;  ///< shared columns, such as the user's features
};

struct ListedItem {
  std::string item, source;
  float score;
};

struct UserList {
  std::vector<ListedItem> items;
  Coverage coverage;  ///< a guest counts as no subject
};

/// The list of `Recommender::recommend` for such files, the best first. Threads may share a model of one
/// process.
UserList recommend_to(Recommender& model, const UserRequest& request);

/// The request's context, with its user and these items in columns that have the names of the model's log.
RequestRows rows_for(const Recommender& model, const UserRequest& request,
                     const std::vector<std::string>& items);

}  // namespace shardgrad::retrieval
