#pragma once

#include <atomic>

#include "shardgrad/apps/ctr/network/saved_model.h"
#include "shardgrad/apps/serve/requests.h"

namespace shardgrad::serve {

/// One version of a click model or a recommender. Threads share it.
struct ServedModel {
  /// Reads and checks every byte of its weights, which leaves them in memory.
  ServedModel(const std::filesystem::path& folder, const std::vector<std::string>& plugins, Index number);

  /// Runs work on its weights, and notes any damage that shows.
  template <class Work>
  auto use(const Work& work) try {
    return work();
  } catch (const DamagedCheckpoint&) {
    is_damaged = true;
    throw;
  }

  // One or the other.
  std::optional<ctr::detail::Model> scorer;
  std::optional<retrieval::Recommender> recommender;

  ModelInputs inputs;  ///< of the former
  std::string digest;  ///< the `model_digest` of its run
  Index version;

  std::atomic<Index> ids = 0, unknown_ids = 0;
  std::atomic<bool> is_damaged = false;  ///< since it was loaded
};

}  // namespace shardgrad::serve
