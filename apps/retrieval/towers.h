#pragma once

// Everything that a recommender of your own needs. docs/own-recommender.md shows one.
//
// Its two towers make vectors of users and of items, and a score is their product. It is a struct with
//
//     Towers(const Scope&, const Setup&)      and last, if it has them, const Options&
//     Var users(const Subjects&) const        [subjects, dim]
//     Var items(const Subjects&) const        the same
//
// and, if it needs them,
//
//     static constexpr bool reads_history = true;   `users` then gives a row for each entry, from those up to
//     it Var loss(const TrainingBlock&) const          one for each example; vectors are then not normalised
//     struct Options { ...; void add_flags(Flags&); };
//     static const char* defaults()                 its own default settings, as TOML

#include <memory>

#include "shardgrad/apps/own_model.h"
#include "shardgrad/autograd/ops.h"
#include "shardgrad/dist/layers.h"
#include "shardgrad/dist/lookup.h"

namespace shardgrad::retrieval {

using shardgrad::Flags;

/// Users or items.
struct Subjects {
  Tensor keys;
  Ragged entries;  ///< the keys of each one's features, or of the items in its history, the oldest first

  Index size() const { return entries.bags(); }
};

/// The items that all examples of a batch are compared with, sorted by key.
struct Negatives {
  Subjects items;
  Tensor log_weights;  ///< of how many items of the catalogue each stands for
};

/// An example is a user, or a history up to some entry, and the item that was taken.
struct TrainingBlock {
  Subjects users, targets;
  Negatives negatives;
  Tensor weights;  ///< which the trainer applies
  Tensor hits;     ///< where each target is among the negatives, or -1

  Index size() const { return targets.size(); }
};

/// Who took what. Its nodes are the users and then the items, and it has no edge of a held-out row.
struct Graph {
  Tensor users, items;  ///< their keys, sorted
  /// [nodes, nodes], with 1 / sqrt(the product of the two nodes' degrees) for an edge.
  std::optional<SparseMatrix> edges;

  /// The sum over each node's edges of its neighbours' rows.
  Var propagate(const Var& nodes) const { return matmul(edges.value(), nodes); }
  // The rows of `nodes` for some subjects, and zeros for those without an edge.
  Var of_users(const Var& nodes, const Subjects& subjects) const;
  Var of_items(const Var& nodes, const Subjects& subjects) const;
};

enum class Ids : std::uint8_t { users, items, user_features, item_features };

namespace detail {

using namespace shardgrad::detail;

/// What towers have asked for while they were made.
struct Needs {
  std::vector<std::pair<Ids, DynamicVariable>> tables;
  std::optional<Graph> graph;
};

}  // namespace detail

/// The flags that size towers, and what the trainer provides for them.
struct Setup {
  Index dim, length, layers, heads;
  double dropout;
  bool has_user_features, has_item_features;
  detail::Needs* needs;

  /// A row for each of these ids, of `dim` values by default. The trainer declares a block's keys.
  DynamicVariable table(const Scope& vars, const std::string& name, Ids ids, Index width = 0) const;
  /// Keep the reference: the trainer fills it later, on every rank. Each block may then look up all its keys.
  const Graph& graph() const { return needs->graph ? *needs->graph : needs->graph.emplace(); }
};

namespace detail {

struct AnyTowers {
  std::function<Var(const Subjects&)> users, items;
  std::function<Var(const TrainingBlock&)> loss;
};

struct TowersType {
  std::function<void(Flags&)> add_flags;
  std::function<AnyTowers(const Scope&, const Setup&)> make;
  std::string defaults;
  bool reads_history = false;
};

template <class Towers, class... Options>
TowersType towers_type(const std::shared_ptr<Options>&... options) {
  TowersType type{.defaults = defaults_of<Towers>()};
  type.add_flags = [=]([[maybe_unused]] Flags& flags) { (options->add_flags(flags), ...); };
  type.make = [=](const Scope& vars, const Setup& setup) {
    const auto towers = std::make_shared<const Towers>(vars, setup, *options...);
    AnyTowers erased{[=](const Subjects& x) { return towers->users(x); },
                     [=](const Subjects& x) { return towers->items(x); }};
    if constexpr (requires { &Towers::loss; })
      erased.loss = [=](const TrainingBlock& x) { return towers->loss(x); };
    return erased;
  };
  if constexpr (requires { Towers::reads_history; }) type.reads_history = Towers::reads_history;
  return type;
}

template <class Towers>
TowersType type_of() {
  if constexpr (requires { typename Towers::Options; }) {
    return towers_type<Towers>(std::make_shared<typename Towers::Options>());
  } else {
    return towers_type<Towers>();
  }
}

int run_program(TowersType (*make_type)(), int argc, char** argv);

}  // namespace detail

/// A whole trainer, with all the flags of train_retrieval. Its commands `recommend`, `compare` and `backtest`
/// work on the models that it saved. The same source also makes a plug-in.
template <class Towers>
int main(int argc, char** argv) {
  constexpr detail::TowersType (*kMakeType)() = &detail::type_of<Towers>;
  return detail::kIsOffered<kMakeType, true> ? 0 : detail::run_program(kMakeType, argc, argv);
}

}  // namespace shardgrad::retrieval
