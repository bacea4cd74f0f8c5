// Planning what to do with each cell. The rows themselves are read in parser_rows.cpp.

#include "shardgrad/io/data/encoder.h"

#include <cmath>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/feature_key.h"

namespace shardgrad::detail {

Parser::Parser(const DataSchema& schema, ParseOptions options)
    : schema_(&schema), options_(std::move(options)), inputs_(schema), sparse_(schema) {
  for (std::size_t c = 0; c < schema.columns.size(); ++c) {
    const Column& column = schema.columns[c];
    const std::string key_field = schema.key_field(column.name);
    Plan& plan = plans_.emplace_back(
        Plan{column.role, inputs_.slots[c], hash_text(key_field), &column, feature_key(key_field, "")});
    if (plan.slots.bucket < 0) continue;
    plan.boundaries = column.boundaries;
    plan.boundaries.resize((column.boundaries.size() + 15) / 16 * 16, INFINITY);
    const std::string& field = inputs_.fields[plan.slots.bucket];
    for (std::size_t bucket = 0; bucket <= column.boundaries.size(); ++bucket)
      plan.bucket_keys.push_back(feature_key(field, std::to_string(bucket)));
    plan.bucket_keys.push_back(feature_key(field, ""));
  }
  for (int t = 0; t < std::ssize(schema.targets); ++t)
    plans_[schema.find(schema.targets[t].column)].targets.push_back(t);
}

Parser::Parser(const DataSchema& schema, const Dataset& data, const ParseOptions& options)
    : Parser(schema, options) {
  for (const SourceFile& source : data.files()) add_file(source.layout, source.path);
}

Parser::Parser(const DataSchema& schema, const Layout& layout, const std::string& path,
               const ParseOptions& options)
    : Parser(schema, options) {
  add_file(layout, path);
}

void Parser::add_file(const Layout& layout, const std::string& path) {
  const std::vector<int> columns = bind_cells(*schema_, layout, path, options_.targets_optional);
  FilePlan& file = files_.emplace_back(FilePlan{layout.dialect, columns.size()});
  for (std::size_t cell = 0; cell < columns.size(); ++cell) {
    if (columns[cell] < 0 || plans_[columns[cell]].role == Role::ignored) continue;
    const Plan& plan = plans_[columns[cell]];
    (plan.role == Role::categorical ? file.ids
     : plan.column->is_amount()     ? file.amounts
                                    : file.others)
        .push_back({cell, &plan});
  }
  if (layout.dialect.sparse()) {
    if (options_.group.empty() &&
        (options_.copy.empty() || options_.copy == std::vector<std::string>{"label"}))
      return;
    fail<InputError>("{} is {}, which has no columns to group by, and only 'label' to copy", path,
                     to_string(layout.format));
  }
  const std::vector<std::string> names = cell_names(*schema_, layout, columns);
  if (!options_.group.empty()) file.group = require_cell(names, options_.group, "--group-by", path);
  for (const std::string& name : options_.copy)
    file.copies.push_back(require_cell(names, name, "--copy", path));
}

}  // namespace shardgrad::detail
