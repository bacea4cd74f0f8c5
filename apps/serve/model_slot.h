#pragma once

#include "shardgrad/apps/serve/served_model.h"

namespace shardgrad::serve {

/// The newest sound model at a path. A request keeps the version that it began with.
class ModelSlot {
 public:
  /// Throws if there is none.
  ModelSlot(std::filesystem::path path, std::vector<std::string> plugins);

  std::shared_ptr<ServedModel> current() const;
  Index failed_loads() const { return failed_loads_; }
  /// Whether the path now holds something that could not be loaded.
  bool is_behind() const { return is_behind_; }

  /// For one thread, to call a few times a second. It does all the work of a swap, and returns what is to be
  /// said of one, or of a failure.
  std::optional<std::string> follow();

 private:
  struct Sighting {
    std::filesystem::path folder;  // without links
    std::string files;             // their names, sizes and times
    bool is_runs_checkpoint = false;

    bool operator==(const Sighting&) const = default;
  };

  Sighting look() const;
  void swap_in(const Sighting& found);

  std::filesystem::path path_;
  std::vector<std::string> plugins_;
  Sighting served_, tried_, last_seen_;
  std::chrono::steady_clock::time_point tried_at_;
  std::atomic<Index> failed_loads_ = 0;
  std::atomic<bool> is_behind_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<ServedModel> model_;
};

}  // namespace shardgrad::serve
