#pragma once

// Choosing by held-out rows. Every function is a collective.

#include "shardgrad/apps/retrieval/data/holdout.h"
#include "shardgrad/apps/retrieval/rank/metrics.h"
#include "shardgrad/apps/retrieval/train/training_log.h"

namespace shardgrad::retrieval {

/// For early stopping. NDCG only breaks ties, as when Recall has reached 1.
inline double loss_of(const Metrics& metrics) { return -(metrics.recall + metrics.ndcg / 100); }

/// How some weights of the towers, and the best blend with them, did on the held-out rows.
struct Verdict {
  Blend blend;
  Metrics model, towers;
  std::map<std::string, double> gains;  ///< of a blend's sources: the Recall that is lost without each
  ValidationLoss loss{};
};

class Validation {
 public:
  /// Counts the kept rows, and chooses the half-lives of `recipe` but for those that are given. `data` is
  /// read again if there are features. The configuration must outlive it.
  Validation(Split split, const TrainingLog& log, const Source& data, LogReading reading, Recipe recipe,
             const TrainConfig& config);
  Validation(const Validation&) = delete;
  Validation& operator=(const Validation&) = delete;
  ~Validation() = default;

  /// Nothing in it comes from a held-out row.
  const KnownLog& kept() const { return kept_; }
  const Recipe& recipe() const { return recipe_; }

  /// Whether so few of the later users are known that only their own first rows can show what a history is
  /// worth.
  bool has_sessions() const { return is_by_sessions_; }

  Verdict of(Network& network) const;
  Evaluation beside_sources(const Metrics& model, const Metrics& towers) const;

 private:
  void hide_later_features(const std::vector<User>& later, const Source& data, LogReading reading);
  void choose_half_lives(const Clock& clock);
  void choose(std::optional<double>& half_life, const std::vector<double>& lengths, ListSource source,
              const std::function<void()>& count);
  void probe_sessions(const std::vector<User>& later);
  std::span<const Probe> choosing_probes() const { return is_by_sessions_ ? session_probes_ : probes_; }
  Verdict best_blend(const Judge& judge) const;

  const TrainConfig* config_;
  KnownLog kept_;
  Recipe recipe_;
  std::deque<User> newcomers_;
  std::vector<Probe> probes_, few_probes_;  // the latter are for choosing half-lives and weights
  bool is_by_sessions_ = false;
  std::vector<Probe> session_probes_;
  std::vector<std::pair<std::string, Metrics>> counted_;
};

}  // namespace shardgrad::retrieval
