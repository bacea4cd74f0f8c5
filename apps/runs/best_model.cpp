#include "shardgrad/apps/runs/best_model.h"

#include "shardgrad/core/log.h"

namespace shardgrad::detail {

std::optional<Checkpoint> open_intact(const std::filesystem::path& path, const Communicator& world,
                                      std::string& damage) {
  try {
    const Checkpoint checkpoint(path, world);
    checkpoint.verify();
    return checkpoint;
  } catch (const InputError& error) {
    damage = error.what();
    return std::nullopt;
  }
}

void restore_best(const VariableStore& store, Index best_step, RunFolder& folder) {
  const Communicator& world = store.communicator();
  std::string damage, no_model;
  if (const std::optional<Checkpoint> best =
          open_intact(folder.checkpoints().path_of(best_step), world, damage)) {
    best->restore(store);
    return;
  }
  const std::filesystem::path model_path = folder.path() / "model";
  const std::optional<Checkpoint> model =
      folder.is_kept() ? open_intact(model_path, world, no_model) : std::nullopt;
  if (!model || model->step() == store.step()) {
    warn(fmt::format("the best checkpoint is lost ({}); keeping the last model instead", damage));
  } else if (model->step() == best_step) {
    warn(fmt::format("the best checkpoint is lost ({}), but {} has its weights and stays as it is", damage,
                     model_path.string()));
    model->restore(store);
  } else {
    fail<InputError>(
        "the best checkpoint is lost ({}), and the last may be worse than {}; move that away to have the "
        "last instead",
        damage, model_path.string());
  }
}

}  // namespace shardgrad::detail
