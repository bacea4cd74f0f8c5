#pragma once

#include "shardgrad/apps/retrieval/model/network.h"

namespace shardgrad::retrieval {

struct ListEntry {
  std::string_view subject, item;  ///< as the data spells them
  Index rank;                      ///< from 1
  float score;
};

struct VectorSink {
  std::function<void(Index count, Index dim)> start;
  std::function<void(std::string_view token, std::span<const float> vector)> add;
};

struct Coverage {
  Index subjects = 0;
  Index unknown = 0;  ///< of those: users who got popular items, or else subjects that were left out
};

/// A saved model, spread over the ranks. Every function is a collective.
///
/// Results come in the order in which the input first names their subjects, and every rank's sink gets them
/// all. `allowed` limits the items that are ranked, and may be empty for all.
class Recommender {
 public:
  using ListSink = std::function<void(const ListEntry&)>;

  Recommender(const std::filesystem::path& path, const Communicator& world);

  Coverage recommend(const RecommendConfig& config, const Dataset& log, const Dataset& allowed,
                     const ListSink& sink);
  /// By cosine. Without `items`, for all of the model's.
  Coverage similar(const RecommendConfig& config, const Dataset& items, const Dataset& allowed,
                   const ListSink& sink);

  Coverage user_vectors(const RecommendConfig& config, const Dataset& log, const VectorSink& sink);
  Coverage item_vectors(const RecommendConfig& config, const Dataset& items, const VectorSink& sink);

 private:
  enum class Seen : std::uint8_t { needed, unused };

  std::vector<User> read_users(const RecommendConfig& config, const Dataset& log, Seen seen) const;
  /// This rank's, with what the model has saved of them, in the order of the data.
  std::vector<Item> read_items(const RecommendConfig& config, const Dataset& items) const;
  Catalogue read_allowed(const RecommendConfig& config, const Dataset& allowed);
  Vectors vectors_of(std::span<const User> users);
  void require_vectors() const;

  template <class Named, class Ask>
  Coverage list(const RecommendConfig& config, const std::vector<Named>& subjects, const Dataset& allowed,
                const Ask& ask, const ListSink& sink);

  Communicator world_;
  TrainConfig trained_;
  LogSchema schema_;
  Catalogue catalogue_;
  std::optional<Network> network_;
};

}  // namespace shardgrad::retrieval
