// Planning what to do with each cell. example_writer.cpp carries the plans out.
#include "shardgrad/io/encode/encoder.h"

#include <cmath>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::detail {

Encoder::Encoder(const DataSchema& schema, const Source& source, EncoderOptions options)
    : schema_(&schema), source_(&source), options_(std::move(options)), inputs_(schema), sparse_(schema) {
  for (std::size_t c = 0; c < schema.columns.size(); ++c) plans_.push_back(plan_column(c));
  for (int t = 0; t < std::ssize(schema.targets); ++t)
    plans_[schema.find(schema.targets[t].column)].targets.push_back(t);
  for (const Part& part : source.parts()) parts_.push_back(plan_part(part));
}

bool Encoder::has_weights() const {
  return options_.labels == Labels::optional || options_.negative_weight != 1 ||
         std::ranges::count(plans_, Role::weight, &Plan::role) > 0 ||
         std::ranges::any_of(source_->parts(),
                             [](const Part& part) { return part.layout.label_weights == YesNo::yes; });
}

Encoder::Plan Encoder::plan_column(std::size_t c) const {
  const Column& column = schema_->columns[c];
  const std::string key_field = schema_->key_field(column);
  Plan plan{.role = column.role,
            .spelling = column.id_spelling(),
            .slots = inputs_.slots[c],
            .seed = hash_text(key_field),
            .column = &column};
  if (plan.slots.bucket < 0) return plan;

  plan.boundaries = column.boundaries;
  plan.boundaries.resize((column.boundaries.size() + 15) / 16 * 16, INFINITY);
  constexpr int kSmallNumbers = 1024;
  std::uint8_t below = 0;  // a schema has at most 128 buckets
  for (int number = 0; number < kSmallNumbers; ++number) {
    while (below < column.boundaries.size() && column.boundaries[below] < static_cast<float>(number)) ++below;
    plan.small_buckets.push_back(below);
  }

  const std::string& field = inputs_.fields[plan.slots.bucket];
  for (std::size_t bucket = 0; bucket <= column.boundaries.size(); ++bucket)
    plan.bucket_keys.push_back(feature_key(field, std::to_string(bucket)));
  plan.bucket_keys.push_back(feature_key(field, ""));
  return plan;
}

Encoder::IdGroup Encoder::group_of(std::span<const CellPlan> ids) {
  const std::size_t first = ids.front().cell, cells = ids.back().cell + 1 - first;
  std::vector<std::uint64_t> seeds(cells);
  for (const auto& [cell, plan] : ids) seeds[cell - first] = plan->seed;
  IdGroup group{
      .first_cell = first, .by_cell = std::vector<const Plan*>(cells), .short_keys = ShortKeys(seeds)};
  for (const auto& [cell, plan] : ids) {
    group.slots.emplace_back(cell - first, plan->slots.id);
    group.wanted |= std::uint64_t{1} << (cell - first);
    group.by_cell[cell - first] = plan;
  }
  return group;
}

Encoder::PartPlan Encoder::plan_part(const Part& part) const {
  const std::vector<int> columns = bind_cells(*schema_, part, options_.labels);
  PartPlan planned;
  if (is_sparse(part.format)) {
    const bool copies_others = !options_.copy.empty() && options_.copy != std::vector<std::string>{"label"};
    if (!options_.group.empty() || copies_others)
      fail<InputError>("{} is {}, which has no columns to group by, and only 'label' to copy", part.name,
                       to_string(part.format));
    return planned;
  }

  for (std::size_t cell = 0; cell < columns.size(); ++cell) {
    if (columns[cell] < 0) continue;
    const Plan& plan = plans_[columns[cell]];
    if (plan.role == Role::ignored) continue;
    if (std::ranges::binary_search(part.typed_cells, cell)) {
      planned.typed.push_back({cell, &plan});
    } else if (plan.role == Role::categorical && plan.spelling <= Spelling::text) {
      planned.ids.push_back({cell, &plan});
    } else if (plan.column->is_numeric()) {
      planned.numbers.push_back({cell, &plan});
    } else {
      planned.others.push_back({cell, &plan});
    }
  }
  for (std::span<const CellPlan> rest = planned.ids; !rest.empty();) {
    constexpr std::size_t kLongestGap = 8;
    std::size_t count = 1;
    while (count < rest.size() && rest[count].cell - rest[0].cell < ShortKeys::kMostCells &&
           rest[count].cell - rest[count - 1].cell <= kLongestGap)
      ++count;
    planned.id_groups.push_back(group_of(rest.first(count)));
    rest = rest.subspan(count);
  }
  const std::vector<std::string> names = cell_names(*schema_, part, columns);
  if (!options_.group.empty()) planned.group = require_cell(names, options_.group, "group_by", part);
  for (const std::string& name : options_.copy)
    planned.copies.push_back(require_cell(names, name, options_.copy_setting, part));
  return planned;
}

}  // namespace shardgrad::detail
