#pragma once

// The JSON that each method answers with. The forms of predict, the status and the metadata are those of
// TensorFlow Serving. A bad request throws an `InputError`.

#include "shardgrad/apps/serve/metrics.h"

namespace shardgrad::serve {

std::string predict(ServedModel& model, std::string& body, const Limits& limits);
std::string explain(ServedModel& model, std::string& body, const Limits& limits);
/// It may rerank by one of `models`.
std::string recommend(ServedModel& model, std::string& body, const Limits& limits, const ModelSlots& models);

std::string status_of(const ServedModel& model, bool is_behind);
std::string metadata_of(const ServedModel& model, const std::string& name);

}  // namespace shardgrad::serve
