#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/checks/drift.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/inference.h"
#include "shardgrad/io/schema/stored.h"

namespace shardgrad::ctr::detail {

SHARDGRAD_STORED(ModelCard, program, network, schema, widths, linear_tables, profile, fit, members,
                 trained_rows, keeps_field_order)

ModelCard ModelCard::of(const Record& record, const std::string& path) {
  record.require_kind(ModelKind::ctr, path);
  auto card = read_strictly<ModelCard>(record.model, path);
  card.reference_rows = record.reference_rows;
  return card;
}

Document ModelCard::to_document() const { return *this; }

void ModelCard::require_built_by(const ModelRegistry& models, const std::string& path) const {
  if (!program.empty()) require_code(program, models.own_settings(), path);
  if (!models.is_built_in() && program.empty())
    fail<InputError>("{} holds a built-in model; use train_ctr or predict_ctr", path);
}

void ModelCard::warn_if_edited(const std::string& built, const std::string& path) const {
  // Another release may make the same result of other ops.
  if (network == built || !network.starts_with(built.substr(0, built.find(' ') + 1))) return;
  warn(
      fmt::format("{} was saved by a version of '{}' whose network had other ops, so its weights may mean "
                  "something else to this one",
                  path, program));
}

void ModelCard::refuse_blend(std::string_view what, const std::string& path) const {
  if (members.empty()) return;
  refuse(
      "{}: {} is a blend of {} models. One of them can serve for a warm start or for its embeddings: the one "
      "that counts most is {} in the folder of that run. Or run `auto` again",
      what, path, members.size(), members.front().trial);
}

void ModelCard::check_input(const Source& data, const std::vector<std::string>& expected) const {
  const RowSample sample(data);
  check_numbers_and_ids(sample, schema);
  if (!profile) return;
  // A request's rows come from one user or one moment, and so differ from the whole without any drift.
  constexpr Index kLargestRequest = 1000;
  const bool may_have_shifted = std::ranges::any_of(data.parts(), [&](const Part& part) {
    return part.names.empty() && part.width > 0 && part.width < std::ssize(schema.columns);
  });
  if (data.size() > kLargestRequest || may_have_shifted)
    warn_of_drift(*profile, DataSample(sample, schema, kCheckedRows), schema, data);
  constexpr Index kMostChecked = 20;
  Index checked = 0;
  for (const auto& [name, part] : new_columns(data, schema, expected)) {
    if (++checked <= kMostChecked && could_be_feature(sample, name))
      warn(fmt::format("{} has a new column {}, which the model does not use", part, quote(name)));
  }
}

}  // namespace shardgrad::ctr::detail
