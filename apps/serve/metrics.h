#pragma once

#include <map>

#include "shardgrad/apps/serve/model_slot.h"

namespace shardgrad::serve {

/// By name. Names need no escaping anywhere.
using ModelSlots = std::map<std::string, ModelSlot, std::less<>>;

/// Threads may share it.
class Metrics {
 public:
  /// Both texts must outlive it, and must not come from a request.
  void count(std::string_view model, std::string_view method, unsigned status, double seconds);
  /// In the text format of Prometheus.
  std::string text(const ModelSlots& models) const;

 private:
  static constexpr std::array kBounds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                      0.05,   0.1,   0.25,   1.0,   5.0,  HUGE_VAL};
  struct Series {
    std::map<unsigned, Index> by_status;
    std::array<Index, kBounds.size()> within{};
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, std::string_view>, Series> series_;
};

}  // namespace shardgrad::serve
