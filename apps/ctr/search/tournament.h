#pragma once

#include "shardgrad/apps/ctr/search/candidates.h"
#include "shardgrad/apps/ctr/search/trials.h"

namespace shardgrad::ctr::detail {

struct SearchResult {
  ModelCard card;  ///< with the members of the blend
  SearchReport report;
  Scores held_out;  ///< of the blend, on the rows that its members were not trained on
};

/// A collective that chooses what to train, and how to blend it. It decides by losses and by work, never by
/// time.
SearchResult run_tournament(const TrainConfig& given, const Source& data, bool takes_newest,
                            const Leads& leads, Trials& trials, Observer& observer,
                            const std::function<void()>& after_warnings, const Communicator& world);

}  // namespace shardgrad::ctr::detail
