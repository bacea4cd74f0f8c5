#include "shardgrad/apps/ctr/train/earlier_run.h"

#include "shardgrad/apps/ctr/checks/drift.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/schema/time_columns.h"

namespace shardgrad::ctr::detail {

std::string roles_taken(const DataSchema& earlier, const DataSchema& schema) {
  const std::map<Role, std::string_view> titles = {
      {Role::target, "label"}, {Role::weight, "weight"}, {Role::ignored, "ignored"}, {Role::list, "list"}};
  std::vector<std::string> taken;
  Index others = 0;
  for (const Column& column : schema.columns) {
    const int found = earlier.find(column.name);
    if (found < 0 || earlier.columns[found].role != column.role) continue;
    if (titles.contains(column.role)) {
      taken.push_back(fmt::format("{} ({})", printable(column.name), titles.at(column.role)));
    } else {
      ++others;
    }
  }
  taken.push_back(fmt::format("{} numeric or categorical column(s)", others));
  return "kept the roles of " + joined(taken, ", ");
}

void warn_of_new_columns(const DataSchema& earlier, const ColumnOptions& options, const DataSchema& schema) {
  const std::vector<std::string> named = options.named();
  for (const Column& column : schema.columns) {
    const bool is_feature = column.is_numeric() || column.role == Role::categorical || column.time;
    if (is_feature && earlier.find(column.name) < 0 && !has_name(named, column.name)) {
      warn(advice("column {} is new, and becomes a feature; name it in `numeric`, `categorical` or `ignore`",
                  quote(column.name)));
    }
  }
}

void check_next_day(const RowSample& sample, const DataSchema& schema) {
  require_labels(sample, schema);
  check_numbers_and_ids(sample, schema);
  warn_of_odd_times(sample, schema);
  for (const auto& [name, part] : new_columns(sample.source(), schema))
    warn(advice("{} has a new column {}, which a continued run cannot use; `warm_start` can", part,
                quote(name)));
}

std::optional<Fit> own_fit_of(const std::filesystem::path& run, const Communicator& world) {
  try {
    return ModelCard::of(read_record(open_model(run, world), run), run).fit;
  } catch (const InputError&) {
    return std::nullopt;  // a run goes on from its checkpoints, whatever has become of its model
  }
}

CarriedVectors vectors_in(const Checkpoint& warm, const std::vector<std::string>& only) {
  constexpr std::string_view kScope = "pretrained/";
  CarriedVectors carried;
  for (const SavedVariable& saved : warm.variables()) {
    if (saved.name.starts_with(kScope) && is_selected(only, saved.name))
      carried[saved.name.substr(kScope.size())] = saved.shape;
  }
  return carried;
}

std::vector<std::string> take_weights(const Checkpoint& warm, const DataSchema& earlier,
                                      const std::vector<std::string>& only, const Network& network) {
  std::vector<std::string> taken;
  try {
    taken = warm.restore(network.store(),
                         {.only = only, .training_state = false, .except = {SideTables::kVariables}})
                ->matched;
  } catch (const DamagedCheckpoint&) {
    throw;
  } catch (const InputError& error) {
    refuse("`warm_start`: {}; choose variables with `warm_start_only`, whose names 'shardgrad inspect' shows",
           error.what());
  }
  const Inputs before(earlier);
  const Inputs& now = network.features().inputs;
  const bool inputs_differ =
      before.dense != now.dense || before.fields != now.fields || before.lists != now.lists;
  const auto is_dense = [&](const std::string& name) { return network.store().get(name).is_replicated(); };
  if (inputs_differ && std::ranges::any_of(taken, is_dense)) {
    warn(
        advice("`warm_start`: the columns differ from the earlier run's, so dense weights may now meet other "
               "inputs; `warm_start_only '*/table'` takes only the tables"));
  }
  return taken;
}

}  // namespace shardgrad::ctr::detail
