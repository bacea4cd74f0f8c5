#pragma once

// Everything that a model for the trainer needs. docs/own-model.md shows one step by step.
//
// A model is a struct with
//
//     Model(Scope, const Schema&)          and then, if wanted, const Settings& and const Options&
//     Var operator()(const Block&) const   [examples, schema.output_width()]; or Outputs
//
// and, if it needs them,
//
//     struct Options { ...; void add_flags(Flags&); };
//     static std::vector<Target> targets()                  more columns to predict; may take the Options
//     static const char* defaults()                         its own default settings, as TOML
//     Var loss(const Block&, const Outputs&) const          one for each example, before example weights
//     void declare(const Block&, const Declaration&) const  ids that it looks up without an Embedding
//     TrainerHooks trainer_hooks()                          its own metrics, rules, penalty and callbacks

#include <variant>
#include "shardgrad/apps/ctr/embedding.h"
#include "shardgrad/apps/ctr/hooks.h"
#include "shardgrad/apps/ctr/settings.h"
#include "shardgrad/apps/own_model.h"
#include "shardgrad/dist/metrics.h"

namespace shardgrad::ctr {

using shardgrad::Flags;

/// An output is trained and scored against the target of its name. Failing that, the first is against the
/// label.
struct Output {
  std::string name;
  Var value;  ///< a row for each example: a logit for a binary target, and one for each of several classes
};
using Outputs = std::vector<Output>;

namespace detail {

/// A model, whatever its type.
struct AnyModel {
  std::function<Outputs(const Block&)> forward;
  std::function<Var(const Block&, const Outputs&)> loss;
  std::function<void(const Block&, const Declaration&)> declare;
  TrainerHooks hooks;
  bool takes_settings = false;
};

struct ModelType {
  std::function<void(Flags&)> add_flags = [](Flags&) {};
  std::function<std::vector<Target>()> targets = [] { return std::vector<Target>(); };
  std::function<AnyModel(const Scope&, const Schema&, const Settings&)> make;
  std::string defaults;
  /// The same with a copy of the options.
  std::function<ModelType()> another;
};

struct OptionalMembers {
  int loss, declare, trainer_hooks;
};

// A name that the model has too is ambiguous in here, even if the model's is overloaded or private.
template <class Model>
struct WithOptionalMembers : std::conditional_t<std::is_final_v<Model>, std::monostate, Model>,
                             OptionalMembers {};

template <class Model, class... Options>
AnyModel make_model(const Scope& vars, const Schema& schema, const Settings& settings,
                    const Options&... options) {
  std::shared_ptr<Model> made;
  AnyModel erased;
  if constexpr (requires { Model{vars, schema, settings, options...}; }) {
    made = std::make_shared<Model>(vars, schema, settings, options...);
    erased.takes_settings = true;
  } else if constexpr (requires { Model(vars, schema, options...); }) {
    made = std::make_shared<Model>(vars, schema, options...);
  } else {
    static_assert(sizeof(Model) == 0,
                  "a model's public constructor takes (const Scope&, const Schema&), then const Settings& if "
                  "it wants them, and last const Options& if it has a nested Options");
  }
  const std::shared_ptr<const Model> model = made;
  erased.forward = [model](const Block& x) -> Outputs {
    if constexpr (std::is_same_v<decltype((*model)(x)), Outputs>) {
      return (*model)(x);
    } else {
      return {{"score", (*model)(x)}};
    }
  };
  // By name, so that a member that cannot be called fails to compile instead of being passed over.
  using Both = WithOptionalMembers<Model>;
  if constexpr (
      !requires { &Both::loss; } || requires { &Model::loss; } ||
      requires(Block x, Outputs y) { model->loss(x, y); })
    erased.loss = [model](const Block& x, const Outputs& y) { return model->loss(x, y); };
  if constexpr (
      !requires { &Both::declare; } || requires { &Model::declare; } ||
      requires(Block x, Declaration ids) { model->declare(x, ids); })
    erased.declare = [model](const Block& x, const Declaration& ids) { model->declare(x, ids); };
  if constexpr (
      !requires { &Both::trainer_hooks; } || requires { &Model::trainer_hooks; } ||
      requires { made->trainer_hooks(); })
    erased.hooks = made->trainer_hooks();
  return erased;
}

template <class Model, class... Options>
ModelType model_type(const std::shared_ptr<Options>&... options) {
  ModelType type{.defaults = shardgrad::detail::defaults_of<Model>()};
  type.another = [=] { return model_type<Model>(std::make_shared<Options>(*options)...); };
  type.add_flags = [=]([[maybe_unused]] Flags& flags) { (options->add_flags(flags), ...); };
  type.make = [=](const Scope& vars, const Schema& schema, const Settings& settings) {
    return make_model<Model>(vars, schema, settings, *options...);
  };
  if constexpr (requires { Model::targets(); }) {
    type.targets = [] { return Model::targets(); };
  } else if constexpr (requires { &Model::targets; } || requires { Model::targets(*options...); }) {
    type.targets = [=] { return Model::targets(*options...); };
  }
  return type;
}

template <class Model>
ModelType type_of(const typename Model::Options& options) {
  return model_type<Model>(std::make_shared<typename Model::Options>(options));
}

template <class Model>
ModelType type_of() {
  if constexpr (requires { typename Model::Options; }) {
    return type_of<Model>({});
  } else {
    return model_type<Model>();
  }
}

int run_program(ModelType (*make_type)(), int argc, char** argv);

}  // namespace detail

/// A whole trainer, with all the flags of train_ctr. Its commands `predict`, `compare` and `importance` work
/// on the models that it saved. The same source also makes a plug-in.
template <class Model>
int main(int argc, char** argv) {
  constexpr detail::ModelType (*kMakeType)() = &detail::type_of<Model>;
  return shardgrad::detail::kIsOffered<kMakeType, false> ? 0 : detail::run_program(kMakeType, argc, argv);
}

}  // namespace shardgrad::ctr
