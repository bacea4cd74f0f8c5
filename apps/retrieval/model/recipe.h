#pragma once

// How a model makes a list, beside its variables.

#include "shardgrad/apps/retrieval/data/log_schema.h"
#include "shardgrad/apps/runs/record.h"

namespace shardgrad::retrieval {

/// Each gives a score for a user and an item.
enum class ListSource : std::uint8_t { popular, trending, repeat, neighbours, towers };
constexpr std::size_t kListSources = 5;
using ListSources = std::vector<ListSource>;

inline bool has(const ListSources& sources, ListSource source) {
  return std::ranges::count(sources, source) > 0;
}
/// Whether it is the same for all users.
inline bool is_common(ListSource source) { return source <= ListSource::trending; }
/// The towers go by the name of their network.
std::string name_of(ListSource source, const TrainConfig& config);

/// Makes one list of the candidates of some sources. The last of these is a common one.
struct Blend {
  ListSources sources;
  /// Of a candidate's features. Without any, the first source gives the list, and the last fills it up.
  std::vector<float> weights;
};

/// Nothing fades where there is none.
struct HalfLives {
  // On the model's clock.
  std::optional<double> trending, repeat, neighbours;
  /// Counted in a user's later items: how fast an item stops leading to its neighbours.
  std::optional<double> reach;
};

struct Recipe {
  Blend blend;
  HalfLives half_lives;
  bool keeps_seen = false;
  double now = 0;
  double mean_weight = 1;  ///< of a row; the sources count in this unit
};

/// What a recommender's record holds as its `model`.
struct ModelCard : LogSchema {
  Recipe recipe;
  bool has_shared_clock = false;
  bool has_repeats = false;   ///< whether users often took an item again in the first log
  bool has_sessions = false;  ///< whether hardly a user of the held-out rows was known
  std::string program;        ///< or plug-in, that alone knows the towers; empty for built-in ones
  std::string item_type;      ///< as Python names it

  /// Throws unless train_retrieval wrote the record at `path`.
  static ModelCard of(const Record& record, const std::string& path);
  Document to_document() const;
  /// Throws unless these are the towers that it was trained with.
  void require_built_by(const TrainConfig& config, const std::string& path) const;
};

}  // namespace shardgrad::retrieval
