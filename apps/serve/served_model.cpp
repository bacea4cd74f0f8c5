#include "shardgrad/apps/serve/served_model.h"

namespace shardgrad::serve {
namespace {

using namespace detail;

ModelInputs inputs_of(const ctr::detail::ModelCard& card) {
  ModelInputs inputs;
  if (is_sparse(card.schema.format)) {
    inputs.add({"line"});
    return inputs;
  }
  const auto is_joined = [&](const std::string& name) {
    return std::ranges::any_of(card.joins.tables,
                               [&](const auto& table) { return has_name(table->columns(), name); });
  };
  for (const Column& column : card.schema.columns) {
    if (!column.is_feature()) continue;
    const bool is_vector = column.role == Role::vector,
               is_list = column.role == Role::list && !column.has_words();
    inputs.add({column.name, column.role == Role::numeric || is_vector,
                is_vector || is_list ? std::optional(is_vector ? column.width : -1) : std::nullopt,
                is_joined(column.name)});
  }
  for (const auto& table : card.joins.tables)
    inputs.add({.name = table->key(), .is_joined = is_joined(table->key())});
  return inputs;
}

// A digest is a sum over variables. Those that are not in the store, such as side tables, are read once more.
std::string digest_of(const Checkpoint& checkpoint, const VariableStore& store) {
  const std::vector<AnyVariable> loaded = store.variables();
  std::uint64_t sum = std::stoull(store.digest(), nullptr, 16);
  for (const SavedVariable& saved : checkpoint.variables()) {
    if (std::ranges::count(loaded, saved.name, &AnyVariable::name) > 0) continue;
    const VariableStore other;
    checkpoint.load(other, saved.name);
    sum += std::stoull(other.digest(), nullptr, 16);
  }
  return fmt::format("{:016x}", sum);
}

}  // namespace

ServedModel::ServedModel(const std::filesystem::path& folder, const std::vector<std::string>& plugins,
                         Index number)
    : version(number) {
  const Checkpoint checkpoint(folder);
  if (read_record(checkpoint, folder).kind == ModelKind::retrieval) {
    digest = digest_of(checkpoint, recommender.emplace(checkpoint, folder, Communicator(), plugins).store());
    recommender->prepare_lists();
    return;
  }
  scorer.emplace(checkpoint, folder, Communicator(), ctr::detail::LoadOptions{.plugins = plugins});
  digest = digest_of(checkpoint, scorer->network().store());
  inputs = inputs_of(scorer->card());
}

}  // namespace shardgrad::serve
