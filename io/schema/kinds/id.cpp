// Ids. An id's key is the hash of its plain spelling, whatever the type of its cell.

#include <set>

#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {

Spelling spelling_of_ids(ColumnSurvey& seen) {
  const Index cells = seen.filled();
  if (cells == 0) return Spelling::text;
  if (seen.times == cells) return Spelling::time;
  if (seen.is_boolean()) return Spelling::boolean;
  if (seen.numbers.count() < cells || seen.id_like + seen.bare_exponents > 0) return Spelling::text;
  // Versions 1.1 and 1.10 are two ids, though they are one number.
  const bool has_twins = seen.fractions > 0 && std::ssize(std::set(seen.values.begin(), seen.values.end())) <
                                                   seen.numbers.distinct();
  return has_twins ? Spelling::text : Spelling::number;
}

namespace {

class IdKind final : public ColumnKind {
 public:
  // Anything can be an id, so no later kind is asked.
  std::optional<Role> recognise(ColumnSurvey& /*seen*/, const std::string& /*name*/) const override {
    return Role::categorical;
  }

  void survey(const Column& /*column*/, const Cell& cell, const DataSchema& schema,
              ColumnSurvey& seen) const override {
    // Criteo's ids are known to be texts.
    if (schema.format != FileFormat::criteo) seen.add(cell);
  }

  void fit(ColumnSurvey& seen, const DataSchema& /*schema*/, Index /*rows*/, Column& column) const override {
    column.spelling = spelling_of_ids(seen);
  }

  Inputs::Slots add_inputs(const Column& column, const DataSchema& /*schema*/,
                           Inputs& inputs) const override {
    return {.id = add_input(inputs.fields, lower(column.name))};
  }

  std::vector<std::string> details(const Column& column) const override {
    if (column.shares.empty()) return {};
    return {"ids of " + column.shares};
  }

  std::optional<Index> profiled_ids(const Column& /*column*/) const override { return 1; }

  void profile(const Column& column, const Cell& cell, ColumnSample& sample) const override {
    NumberText buffer, id_buffer;
    const std::string_view id =
        plain_id(spelled(cell, buffer), column.id_spelling(), cell.decimal_comma, id_buffer);
    if (id.empty()) return;
    sample.add_id(id);
    sample.add_filled(id);
  }

  // Plain texts mostly skip this: the encoder hashes neighbouring ones together, to the same keys.
  Verdict encode(const ColumnPlan& plan, const Cell& cell, RowFeatures& row) const override {
    NumberText buffer, id_buffer;
    const std::string_view text = cell.kind == Cell::Kind::text ? cell.text : spelled(cell, buffer);
    if (cell.kind == Cell::Kind::list) return row.reject(plan, text, kNoSingleValue);
    if (text.size() > kMostIdBytes) return row.reject(plan, text, kOverlongId);
    if (cell.is_real() && is_rounded(cell)) return row.reject(plan, text, kRoundedId);
    row.keys[plan.slots.id] = key_of(plain_id(text, plan.spelling, cell.decimal_comma, id_buffer), plan.seed);
    return Verdict::ok;
  }
};

}  // namespace

const ColumnKind& id_kind() {
  static const IdKind kind;
  return kind;
}

}  // namespace shardgrad::detail
