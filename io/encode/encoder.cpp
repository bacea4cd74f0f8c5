// The encoder plans once what to do with each cell of each part. A `Writer` then carries the plans out for
// one block. It reads labels and weights itself, and leaves the features to their kinds of column, except
// that it takes plain ids and numbers, which are most of a log, in loops of their own.

#include "shardgrad/io/encode/encoder.h"

#include <bit>
#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/kernels/short_keys.h"
#include "shardgrad/io/schema/kinds/number.h"
#include "shardgrad/io/schema/kinds/time.h"

namespace shardgrad::detail {
namespace {

struct CellPlan {
  std::size_t cell;
  const ColumnPlan* plan;
};

// Ids in neighbouring cells, or nearly so, which are hashed together.
struct IdGroup {
  std::size_t first_cell;
  // Each id's cell, counted from the first, and its place among the keys.
  std::vector<std::pair<int, int>> slots;
  std::uint64_t wanted = 0;  // a bit for each of these cells
  std::vector<const ColumnPlan*> by_cell;
  ShortKeys short_keys;
};

struct PartPlan {
  // Cells that always hold text, apart so that the loops over them do not branch on roles.
  std::vector<IdGroup> id_groups;
  std::vector<CellPlan> numbers, others;
  std::vector<CellPlan> typed;            // the part's `typed_cells`
  std::optional<CellPlan> last_unpadded;  // which no short row may lack
  int group = -1;
  std::vector<int> copies;
  std::optional<Index> most_list_entries;
  std::vector<int> lists;  // that it writes
  // For a part with shared cells. It leaves those out, and so follows a row that has encoded them.
  std::shared_ptr<const PartPlan> after_first;
};

IdGroup group_of(std::span<const CellPlan> ids) {
  const std::size_t first = ids.front().cell, cells = ids.back().cell + 1 - first;
  std::vector<std::uint64_t> seeds(cells);
  for (const auto& [cell, plan] : ids) seeds[cell - first] = plan->seed;
  IdGroup group{
      .first_cell = first, .by_cell = std::vector<const ColumnPlan*>(cells), .short_keys = ShortKeys(seeds)};
  for (const auto& [cell, plan] : ids) {
    group.slots.emplace_back(cell - first, plan->slots.id);
    group.wanted |= std::uint64_t{1} << (cell - first);
    group.by_cell[cell - first] = plan;
  }
  return group;
}

std::vector<IdGroup> groups_of(std::span<const CellPlan> ids) {
  constexpr std::size_t kLongestGap = 8;
  std::vector<IdGroup> groups;
  while (!ids.empty()) {
    std::size_t count = 1;
    while (count < ids.size() && ids[count].cell - ids[0].cell < ShortKeys::kMostCells &&
           ids[count].cell - ids[count - 1].cell <= kLongestGap)
      ++count;
    groups.push_back(group_of(ids.first(count)));
    ids = ids.subspan(count);
  }
  return groups;
}

PartPlan plan_part(const Part& part, const DataSchema& schema, const std::vector<ColumnPlan>& plans,
                   const EncoderOptions& options, bool is_after_first = false) {
  const std::vector<int> columns = bind_cells(schema, part, options.labels);
  PartPlan planned{.most_list_entries = part.most_list_entries};
  // A time's features depend on the row's other times.
  std::vector<bool> is_kept(plans.size());
  for (const std::size_t cell : is_after_first ? part.shared_cells : std::vector<std::size_t>()) {
    if (const int c = columns[cell]; c >= 0)
      is_kept[c] = schema.columns[c].is_feature() && schema.columns[c].role != Role::time;
  }
  for (std::size_t c = 0; c < plans.size(); ++c) {
    if (plans[c].slots.list >= 0 && !is_kept[c]) planned.lists.push_back(plans[c].slots.list);
  }
  if (!is_after_first && !part.shared_cells.empty())
    planned.after_first = std::make_shared<PartPlan>(plan_part(part, schema, plans, options, true));
  if (is_sparse(part.format)) {
    const bool copies_others = !options.copy.empty() && options.copy != std::vector<std::string>{"label"};
    if (!is_one_of(options.group, {"", kSparseGroup}) || copies_others)
      fail<InputError>("{} is {}, which has no columns to group by but 'qid', and only 'label' to copy",
                       part.name, to_string(part.format));
    return planned;
  }

  std::vector<CellPlan> ids;
  for (std::size_t cell = 0; cell < columns.size(); ++cell) {
    if (columns[cell] < 0 || is_kept[columns[cell]]) continue;
    const ColumnPlan& plan = plans[columns[cell]];
    if (plan.column->role == Role::ignored) continue;
    if (part.guesses_padding && plan.column->is_always_filled &&
        std::cmp_less(cell, part.width - std::ssize(part.added_names)))
      planned.last_unpadded = {cell, &plan};
    if (std::ranges::binary_search(part.typed_cells, cell)) {
      planned.typed.push_back({cell, &plan});
    } else if (plan.column->role == Role::categorical && plan.spelling <= Spelling::text) {
      ids.push_back({cell, &plan});
    } else if (plan.column->is_numeric()) {
      planned.numbers.push_back({cell, &plan});
    } else {
      planned.others.push_back({cell, &plan});
    }
  }
  planned.id_groups = groups_of(ids);
  const std::vector<std::string> names = cell_names(schema, part, columns);
  if (!options.group.empty()) planned.group = require_cell(names, options.group, "group_by", part);
  for (const std::string& name : options.copy)
    planned.copies.push_back(require_cell(names, name, options.copy_setting, part));
  return planned;
}

// A cell keeps its bytes, unless a comma-separated file needs it in quotes.
std::string as_csv(const TextCells& cells, std::size_t i) {
  if (i >= cells.written.size()) return csv_cell(cells.values[i]);
  const std::string_view written = cells.written[i];
  if (const std::string_view trimmed = trim(written); trimmed.starts_with('"')) return std::string(trimmed);
  return written.find_first_of(",\"\r\n") == std::string_view::npos ? std::string(written)
                                                                    : csv_cell(cells.values[i]);
}

std::string as_csv(const PackedCells& cells, std::size_t i) {
  const Cell cell = cells[i];
  NumberText buffer;
  if (cell.kind != Cell::Kind::list) return csv_cell(spelled(cell, buffer));
  std::vector<std::string> items;
  for (const Cell& item : cell.items()) items.emplace_back(spelled(item, buffer));
  return csv_cell(joined(items, ","));
}

std::string why_no_label(const TargetSpec& target) {
  if (target.task == Task::multiclass)
    return "counts as missing, or is none of the classes of the model's training data";
  if (target.reads_grades()) return "is not a relevance: a number of 0 or more";
  if (target.task == Task::regression || target.threshold) return "is not a number";
  if (!target.positive.empty()) return "is not a label";
  if (target.may_be_missing)
    return advice(
        "is not a label: 1/0, 1/-1, true/false or yes/no (see `extra_positive` and `extra_regression`)");
  return advice("is not a label: 1/0, 1/-1, true/false or yes/no (see `positive`)");
}

Tensor first_rows(const Tensor& tensor, Index rows) {
  return !tensor.defined() || tensor.shape()[0] == rows ? tensor : tensor.rows(0, rows);
}

}  // namespace

struct Encoder::Plans {
  Inputs inputs;
  SparseBinding sparse;
  std::vector<ColumnPlan> columns;
  std::vector<PartPlan> parts;
};

Encoder::Encoder(const DataSchema& schema, const Source& source, EncoderOptions options)
    : schema_(&schema), source_(&source), options_(std::move(options)) {
  const auto plans = std::make_shared<Plans>(Plans{Inputs(schema), SparseBinding(schema)});
  for (const Column& column : schema.columns) {
    ColumnPlan plan{.column = &column,
                    .kind = kind_of(column.role),
                    .spelling = column.id_spelling(),
                    .slots = plans->inputs.slots[plans->columns.size()],
                    .seed = hash_text(schema.key_field(column))};
    if (plan.kind != nullptr) plan.kind->prepare(plans->inputs, plan);
    plans->columns.push_back(std::move(plan));
  }
  for (int t = 0; t < std::ssize(schema.targets); ++t)
    plans->columns[schema.find(schema.targets[t].column)].targets.push_back(t);
  for (const Part& part : source.parts())
    plans->parts.push_back(plan_part(part, schema, plans->columns, options_));
  plans_ = plans;
  if (options_.twin == nullptr) return;
  try {
    twin_ = std::make_shared<Encoder>(*options_.twin, source, EncoderOptions{.labels = Labels::optional});
  } catch (const InputError& error) {
    refuse("`teacher` cannot read these rows, and needs `join` for any side table that it had: {}",
           error.what());
  }
}

bool Encoder::has_weights() const {
  return options_.labels == Labels::optional || options_.negative_weight != 1 ||
         std::ranges::count(schema_->columns, Role::weight, &Column::role) > 0 ||
         std::ranges::any_of(source_->parts(),
                             [](const Part& part) { return part.layout.label_weights == YesNo::yes; });
}

class Encoder::Writer {
 public:
  Writer(const Encoder& encoder, Index rows)
      : source_(encoder.source_),
        schema_(encoder.schema_),
        options_(&encoder.options_),
        plans_(encoder.plans_.get()) {
    const Inputs& inputs = plans_->inputs;
    out_.dense = Tensor::empty({rows, std::ssize(inputs.dense)});
    out_.keys = Tensor::empty({rows, std::ssize(inputs.fields)}, DType::int64);
    row_ = {.labels = options_->labels, .dense = out_.dense.data<float>(), .keys = out_.keys.data<Index>()};
    row_.lists.resize(inputs.lists.size());
    for (std::size_t t = 0; t < schema_->targets.size(); ++t)
      targets_.push_back(out_.targets.emplace_back(Tensor::full({rows, 1}, t == 0 ? 0 : NAN)).data<float>());
    if (encoder.has_weights()) out_.weights = Tensor::empty({rows, 1});
    if (!options_->group.empty()) out_.groups = Tensor::empty({rows}, DType::int64);
  }

  void add(const Row& row) {
    weight_ = 1;
    has_label_ = false;
    row_.other_times.clear();
    const PartPlan& part = begin_row(plans_->parts[row.part]);
    Verdict verdict =
        std::visit([&](const auto& cells) { return this->read_row(cells, part); }, source_->cells(row));
    if (needs_group_ && verdict == Verdict::ok && has_label_ && !group_) {
      row_.problem =
          fmt::format(": the row has no {}, within which it would be ranked", quote(options_->group));
      verdict = options_->labels == Labels::required ? Verdict::bad : Verdict::unlabelled;
    }
    if (part.most_list_entries && verdict != Verdict::bad && list_entries() > *part.most_list_entries) {
      row_.problem =
          fmt::format(": with the rows just before it, its lists have more entries than the limit of {}",
                      *part.most_list_entries);
      verdict = Verdict::bad;
    }
    if (verdict == Verdict::bad) {
      out_.bad.push_back({row, std::move(row_.problem)});
      for (std::size_t t = 1; t < targets_.size(); ++t) targets_[t][out_.size] = NAN;
      return;
    }
    if (verdict == Verdict::unlabelled) out_.unlabelled.push_back({row, std::move(row_.problem)});
    if (out_.weights.defined())
      out_.weights.data<float>()[out_.size] = has_label_ && verdict == Verdict::ok ? scaled_weight() : 0;
    if (!row_.other_times.empty()) encode_distances(row_);
    if (options_->slice_of) out_.slices.push_back(options_->slice_of({row.number, row_.time, group_}));
    append_lists();
    row_.dense += plans_->inputs.dense.size();
    row_.keys += plans_->inputs.fields.size();
    ++out_.size;
  }

  Examples finish() {
    for (Tensor* tensor : {&out_.dense, &out_.keys, &out_.weights, &out_.groups})
      *tensor = first_rows(*tensor, out_.size);
    for (Tensor& target : out_.targets) target = first_rows(target, out_.size);
    out_.lists.ids = Tensor::of(list_keys_);
    out_.list_weights = Tensor::of(list_weights_);
    return std::move(out_);
  }

 private:
  const PartPlan& begin_row(const PartPlan& whole) {
    const bool follows = whole.after_first && out_.size > 0;
    if (follows) {
      const Inputs& inputs = plans_->inputs;
      std::copy(row_.dense - inputs.dense.size(), row_.dense, row_.dense);
      std::copy(row_.keys - inputs.fields.size(), row_.keys, row_.keys);
    }
    const PartPlan& part = follows ? *whole.after_first : whole;
    for (const int list : part.lists) {
      row_.lists[list].entries.clear();
      row_.lists[list].gaps.clear();
    }
    return part;
  }

  Index list_entries() const {
    std::size_t count = list_keys_.size() + out_.list_gaps.size();
    for (const auto& [entries, gaps] : row_.lists) count += entries.size() + gaps.size();
    return static_cast<Index>(count);
  }

  float scaled_weight() const {
    const double factor =
        options_->weight_scale * (targets_[0][out_.size] == 0 ? options_->negative_weight : 1);
    return static_cast<float>(weight_ * factor);
  }

  void append_lists() {
    for (const auto& [entries, gaps] : row_.lists) {
      for (const Index entries_before : gaps) out_.list_gaps.push_back({out_.lists.bags(), entries_before});
      for (const auto& [key, weight] : entries) {
        list_keys_.push_back(key);
        list_weights_.push_back(weight);
      }
      out_.lists.splits.push_back(std::ssize(list_keys_));
    }
  }

  // A row's verdict is the worst of its cells'. Reading stops at the first bad one.

  Verdict read_row(const Malformed& row, const PartPlan& /*part*/) {
    row_.problem = ": " + row.problem;
    return Verdict::bad;
  }

  Verdict read_row(const TextCells& cells, const PartPlan& part) {
    if (part.last_unpadded && cells.padded_from <= part.last_unpadded->cell) [[unlikely]]
      return read_row(Malformed{advice("the row ends before column {}, which the training data always fills, "
                                       "so it seems cut; if it only lacks empty cells, pass `pad_rows yes`",
                                       quote(part.last_unpadded->plan->column->name))},
                      part);
    const Verdict verdict = read_texts(cells.values, cells.decimal_comma, part);
    if (verdict != Verdict::bad) read_group_and_copies(cells, part);
    return verdict;
  }

  Verdict read_row(const PackedCells& cells, const PartPlan& part) {
    Verdict verdict = read_texts(cells.values, false, part);
    for (const auto& [cell, plan] : part.typed) {
      if (verdict != Verdict::bad) verdict = std::max(verdict, read_cell(*plan, cells[cell]));
    }
    if (verdict != Verdict::bad) read_group_and_copies(cells, part);
    return verdict;
  }

  Verdict read_row(const SparseCells& line, const PartPlan& part) {
    if (std::ssize(line.entries) > kMostListEntries)
      return read_row(Malformed{fmt::format("{} entries are more than the limit of {}", line.entries.size(),
                                            kMostListEntries)},
                      part);
    const std::vector<ColumnPlan>& plans = plans_->columns;
    Verdict verdict = read_targets(plans.front(), line.label, false);
    if (verdict != Verdict::bad && !line.weight.empty())
      verdict = std::max(verdict, read_weight(plans.front(), line.weight, false));
    // An index that a line leaves out stands for zero.
    static constexpr std::array<char, 8> kPaddedZero{'0'};
    for (const int c : plans_->sparse.number_columns()) {
      if (verdict != Verdict::bad) verdict = std::max(verdict, read_value(plans[c], {kPaddedZero.data(), 1}));
    }
    const std::span<const int> columns = plans_->sparse.columns_of(line.entries);
    for (std::size_t i = 0; i < line.entries.size() && verdict != Verdict::bad; ++i)
      verdict = std::max(verdict, read_entry(plans[columns[i]], line.entries[i]));
    if (verdict == Verdict::bad) return verdict;
    if (schema_->sorts_entries) {
      for (RowFeatures::List& list : row_.lists) std::ranges::sort(list.entries);
    }
    if (!options_->group.empty()) read_group(Cell::of(line.group));
    if (!options_->copy.empty()) out_.copies.push_back(csv_cell(line.label) + ",");
    return verdict;
  }

  [[gnu::always_inline]] Verdict read_texts(PackedTexts texts, bool decimal_comma, const PartPlan& part) {
    Verdict verdict = Verdict::ok;
    for (const auto& [cell, plan] : part.others) {
      verdict = std::max(verdict, read_cell(*plan, Cell::of(texts[cell], decimal_comma)));
      if (verdict == Verdict::bad) return verdict;
    }
    for (const auto& [cell, plan] : part.numbers) {
      if (encode_padded_number(*plan, texts[cell], decimal_comma, logs_, row_) == Verdict::bad)
        return Verdict::bad;
    }
    for (const IdGroup& group : part.id_groups) {
      if (read_ids(group, texts, decimal_comma) == Verdict::bad) return Verdict::bad;
    }
    return verdict;
  }

  Verdict read_ids(const IdGroup& group, PackedTexts texts, bool decimal_comma) {
    std::array<Index, ShortKeys::kMostCells> by_cell;  // written before it is read
    NumberText buffer;
    std::uint64_t left =
        group.wanted & group.short_keys.hash(texts.text, texts.ends + group.first_cell, by_cell.data());
    for (; left != 0; left &= left - 1) {
      const int cell = std::countr_zero(left);
      const ColumnPlan& plan = *group.by_cell[cell];
      const std::string_view text = texts[group.first_cell + cell];
      if (text.size() > kMostIdBytes) return row_.reject(plan, text, kOverlongId);
      by_cell[cell] = key_of(plain_id(text, plan.spelling, decimal_comma, buffer), plan.seed);
    }
    Index* keys = row_.keys;
    for (const auto& [cell, slot] : group.slots) keys[slot] = by_cell[cell];
    return Verdict::ok;
  }

  [[gnu::always_inline]] Verdict read_cell(const ColumnPlan& plan, const Cell& cell) {
    if (plan.kind != nullptr) return plan.kind->encode(plan, cell, row_);
    if (plan.column->role == Role::ignored) return Verdict::ok;
    NumberText buffer;
    const std::string_view text = cell.kind == Cell::Kind::text ? cell.text : spelled(cell, buffer);
    if (cell.kind == Cell::Kind::list) return row_.reject(plan, text, kNoSingleValue);
    if (plan.column->role == Role::weight) return read_weight(plan, text, cell.decimal_comma);
    return read_targets(plan, text, cell.decimal_comma);
  }

  // Reads the value of a sparse entry that has a column of its own.
  Verdict read_value(const ColumnPlan& plan, std::string_view value) {
    if (plan.column->is_numeric()) return encode_padded_number(plan, value, false, logs_, row_);
    return read_cell(plan, Cell::of(value));
  }

  Verdict read_entry(const ColumnPlan& plan, const SparseEntry& entry) {
    if (plan.slots.list < 0) return read_value(plan, entry.value);
    const std::optional<double> value = entry.value == "1" ? 1 : parse_number(entry.value);
    if (!value) return row_.reject(plan, entry.value, "is not a number");
    if (*value == 0 && schema_->sorts_entries) return Verdict::ok;
    const bool is_damped = schema_->damps_values && std::abs(*value) > 1;
    const double weight = is_damped ? std::copysign(1 + std::log(std::abs(*value)), *value) : *value;
    const bool unknown_field =
        schema_->format == FileFormat::libffm && plan.column == &schema_->columns.back();
    const std::uint64_t seed = unknown_field ? key_of(entry.field, plan.seed) : plan.seed;
    row_.lists[plan.slots.list].entries.emplace_back(key_of(entry.index, seed), static_cast<float>(weight));
    return Verdict::ok;
  }

  Verdict read_targets(const ColumnPlan& plan, std::string_view cell, bool decimal_comma) {
    for (const int t : plan.targets) {
      const TargetSpec& target = schema_->targets[t];
      if (const std::optional<float> label = target.parse(cell, decimal_comma)) {
        targets_[t][out_.size] = *label;
        has_label_ = has_label_ || t == 0;
      } else if (same_name(cell, target.column)) {
        return row_.reject(plan, cell, "is the column's name, so this line repeats the header");
      } else if (!is_missing(cell) || (options_->labels == Labels::required && !target.may_be_missing)) {
        return reject_label(plan, cell, why_no_label(target));
      }
    }
    return Verdict::ok;
  }

  Verdict read_weight(const ColumnPlan& plan, std::string_view cell, bool decimal_comma) {
    const double weight = parse_number(cell, decimal_comma).value_or(-1);
    weight_ = static_cast<float>(weight);
    return weight >= 0 ? Verdict::ok : reject_label(plan, cell, "is not a weight: a number of 0 or more");
  }

  // A row can be scored without its label and weight, but not trained on.
  Verdict reject_label(const ColumnPlan& plan, std::string_view cell, std::string_view why) {
    row_.reject(plan, cell, why);
    return options_->labels == Labels::required ? Verdict::bad : Verdict::unlabelled;
  }

  void read_group(const Cell& cell) {
    NumberText buffer;
    const std::string_view token = id_token(spelled(cell, buffer), cell.decimal_comma);
    out_.groups.data<Index>()[out_.size] = key_of(token, 0);
    group_ = is_surely_missing(token) ? std::nullopt : std::optional(out_.groups.data<Index>()[out_.size]);
  }

  template <class ByPosition>
  void read_group_and_copies(const ByPosition& cells, const PartPlan& part) {
    if (part.group >= 0) read_group(cells[part.group]);
    if (!part.copies.empty()) out_.copies.emplace_back();
    for (const int cell : part.copies) out_.copies.back() += as_csv(cells, cell) + ",";
  }

  const Source* source_;
  const DataSchema* schema_;
  const EncoderOptions* options_;
  const Plans* plans_;
  bool needs_group_ = !options_->group.empty() && schema_->targets.front().task == Task::ranking;
  const float* logs_ = tabled_logs().data();
  Examples out_;
  std::vector<float*> targets_;
  std::vector<Index> list_keys_;
  std::vector<float> list_weights_;

  // Of the row that is being read.
  RowFeatures row_;
  std::optional<Index> group_;
  float weight_ = 1;
  bool has_label_ = false;
};

// A row that is bad by either schema is left out of both.
Examples Encoder::encode(std::span<const Row> rows) const {
  Examples examples = encode_alone(rows);
  if (!twin_) return examples;
  std::vector<Row> good(rows.begin(), rows.end());
  const auto drop = [&](const std::vector<BadRow>& bad) {
    for (const BadRow& each : bad)
      std::erase_if(good, [&](const Row& row) { return row.number == each.row.number; });
  };
  drop(examples.bad);
  examples.twin = std::make_shared<Examples>(twin_->encode(good));
  if (examples.twin->bad.empty()) return examples;
  drop(examples.twin->bad);
  Examples rest = encode(good);
  std::ranges::copy(examples.bad, std::back_inserter(rest.bad));
  std::ranges::copy(examples.twin->bad, std::back_inserter(rest.bad));
  std::ranges::sort(rest.bad, {}, [](const BadRow& each) { return each.row.number; });
  return rest;
}

Examples Encoder::encode(std::span<const Row> rows, const std::function<bool(Index)>& is_wanted) const {
  std::vector<Row> wanted;
  std::ranges::copy_if(rows, std::back_inserter(wanted), is_wanted, &Row::number);
  return encode(wanted);
}

Examples Encoder::encode_alone(std::span<const Row> rows) const {
  constexpr std::size_t kPrefetchAhead = 4;
  Writer writer(*this, std::ssize(rows));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    // Shuffled rows lie all over their window.
    if (i + kPrefetchAhead < rows.size()) {
      const Row& ahead = rows[i + kPrefetchAhead];
      for (std::uint32_t at = 0; at < std::min(ahead.size + 63, 512U); at += 64)
        __builtin_prefetch(ahead.bytes + at);
    }
    writer.add(rows[i]);
  }
  return writer.finish();
}

}  // namespace shardgrad::detail
