#pragma once

#include "shardgrad/apps/retrieval/rank/inputs.h"
#include "shardgrad/apps/retrieval/rank/metrics.h"
#include "shardgrad/apps/runs/own_code.h"

namespace shardgrad::retrieval {

struct ListEntry {
  std::string_view subject, item;  ///< as the data spells them
  Index rank;                      ///< from 1
  float score;
  std::string_view source;
};

struct VectorSink {
  std::function<void(Index count, Index dim)> start;
  std::function<void(std::string_view token, std::span<const float> vector)> add;
};

struct Coverage {
  Index subjects = 0;
  Index unknown = 0;  ///< of those: users who got the common list, or else subjects that were left out
  InputRows rows;
};

/// What lists are asked for. All but the first may be empty.
struct ListRequest {
  Dataset input;
  Dataset items;       ///< the only ones to rank
  Dataset exclude;     ///< items, or users and items
  Dataset candidates;  ///< users, and the only items to rank for each
};

/// A collective: whether train_retrieval made the model there. False if it cannot be opened.
bool is_recommender(const std::filesystem::path& path, const Communicator& world);

/// A saved model, spread over the ranks. Every function is a collective.
///
/// Results come in the order in which the input first names their subjects, and every rank's sink gets them
/// all.
class Recommender {
 public:
  using ListSink = std::function<void(const ListEntry&)>;

  /// A model with towers of its own takes them from one of the plug-ins, or else from the program.
  Recommender(const std::filesystem::path& path, const Communicator& world,
              const std::vector<std::string>& plugins = {}, std::optional<OwnCode> own = {});
  /// The same, where that has been opened.
  Recommender(const Checkpoint& checkpoint, const std::filesystem::path& path, const Communicator& world,
              const std::vector<std::string>& plugins, std::optional<OwnCode> own = {});
  Recommender(const Recommender&) = delete;
  Recommender& operator=(const Recommender&) = delete;
  ~Recommender() = default;

  const TrainConfig& trained() const { return trained_; }
  const ModelCard& card() const { return card_; }
  const Catalogue& items() const { return log_.items; }
  const VariableStore& store() const { return network_->store(); }
  /// Does now what the first list would. After that, threads may ask a model of one process for lists
  /// together.
  void prepare_lists() { ranker_.emplace(ranker_of(log_.items)); }

  Coverage recommend(const RecommendConfig& config, const ListRequest& request, const ListSink& sink);
  /// By the towers' cosine, or else by neighbours. Without an input, for all of the model's items.
  Coverage similar(const RecommendConfig& config, const ListRequest& request, const ListSink& sink);

  Coverage user_vectors(const RecommendConfig& config, const Dataset& log, const VectorSink& sink);
  Coverage item_vectors(const RecommendConfig& config, const Dataset& items, const VectorSink& sink);

  /// By what users took `later`. `by_user` gets the scores of this rank's, by their keys.
  Evaluation evaluate(const RecommendConfig& config, const Dataset& later,
                      std::map<Index, ListScores>* by_user = nullptr);

 private:
  InputReader inputs(const RecommendConfig& config) const;
  Recipe recipe_for(const RecommendConfig& config) const;
  Ranker ranker_of(const Catalogue& items);
  Catalogue read_allowed(const RecommendConfig& config, const Dataset& allowed);
  void require_vectors() const;

  template <class Named, class Ask>
  Coverage list(const RecommendConfig& config, const ListRequest& request, const std::vector<Named>& subjects,
                const Blend& blend, const Ask& ask, const ListSink& sink);

  Communicator world_;
  TrainConfig trained_;
  ModelCard card_;
  KnownLog log_;
  std::optional<Network> network_;
  std::optional<Ranker> ranker_;  // of all items, from the first call that needs it
};

}  // namespace shardgrad::retrieval
