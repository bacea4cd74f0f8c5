// Turning rows into examples, as the encoder has planned.
#include <bit>
#include <cfloat>
#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/encode/encoder.h"
#include "shardgrad/io/encode/fast_cells.h"
#include "shardgrad/io/schema/vector_cells.h"

namespace shardgrad::detail {
namespace {

// Standardised values are cut off here, so that one wild row cannot wreck the weights.
constexpr float kMostDeviations = 8;

// A cell keeps its bytes, unless a comma-separated file needs it in quotes.
std::string as_csv(const TextCells& cells, std::size_t i) {
  if (cells.written.size() == 0) return csv_cell(cells.values[i]);
  const std::string_view written = cells.written[i];
  if (const std::string_view trimmed = trim(written); trimmed.starts_with('"')) return std::string(trimmed);
  return written.find_first_of(",\"\r\n") == std::string_view::npos ? std::string(written)
                                                                    : csv_cell(cells.values[i]);
}

template <class ByPosition>
std::string as_csv(const ByPosition& cells, std::size_t i) {
  const Cell cell = cells[i];
  NumberText room;
  if (cell.kind != Cell::Kind::list) return csv_cell(spelled(cell, room));
  std::vector<std::string> items;
  for (const Cell& item : cell.items()) items.emplace_back(spelled(item, room));
  return csv_cell(joined(items, ","));
}

std::string why_no_label(const TargetSpec& target) {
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

// Fills one block. Functions that return false have set `problem_`.
class Encoder::Writer {
 public:
  Writer(const Encoder& encoder, Index rows)
      : encoder_(&encoder), schema_(encoder.schema_), bags_(encoder.inputs_.lists.size()) {
    out_.dense = Tensor::empty({rows, std::ssize(encoder.inputs_.dense)});
    out_.keys = Tensor::empty({rows, std::ssize(encoder.inputs_.fields)}, DType::int64);
    dense_ = out_.dense.data<float>();
    keys_ = out_.keys.data<Index>();
    for (std::size_t t = 0; t < schema_->targets.size(); ++t)
      targets_.push_back(out_.targets.emplace_back(Tensor::full({rows, 1}, t == 0 ? 0 : NAN)).data<float>());
    if (encoder.has_weights()) out_.weights = Tensor::empty({rows, 1});
    if (!encoder.options_.group.empty()) out_.groups = Tensor::empty({rows}, DType::int64);
  }

  void add(const Row& row) {
    weight_ = 1;
    labelled_ = false;
    decimal_comma_ = false;
    problem_.clear();
    for (auto& bag : bags_) bag.clear();
    const PartPlan& part = encoder_->parts_[row.part];
    if (!std::visit([&](const auto& cells) { return this->read_row(cells, part); },
                    encoder_->source_->cells(row))) {
      out_.bad.push_back({row, std::move(problem_)});
      for (std::size_t t = 1; t < targets_.size(); ++t) targets_[t][out_.size] = NAN;
      std::erase_if(out_.list_gaps, [&](const ListGap& gap) { return gap.bag >= out_.lists.bags(); });
      return;
    }
    for (const auto& bag : bags_) {
      for (const auto& [key, weight] : bag) {
        list_keys_.push_back(key);
        list_weights_.push_back(weight);
      }
      out_.lists.splits.push_back(std::ssize(list_keys_));
    }
    if (out_.weights.defined()) put_weight(row);
    dense_ += encoder_->inputs_.dense.size();
    keys_ += encoder_->inputs_.fields.size();
    ++out_.size;
  }

  Examples finish() {
    for (Tensor* tensor : {&out_.dense, &out_.keys, &out_.weights, &out_.groups})
      *tensor = first_rows(*tensor, out_.size);
    for (Tensor& target : out_.targets) target = first_rows(target, out_.size);
    std::ranges::sort(out_.list_gaps, {},
                      [](const ListGap& gap) { return std::pair(gap.bag, gap.entries_before); });
    out_.lists.ids = Tensor::of(list_keys_);
    out_.list_weights = Tensor::of(list_weights_);
    return std::move(out_);
  }

 private:
  void put_weight(const Row& row) {
    const EncoderOptions& options = encoder_->options_;
    const double factor = options.weight_scale * (targets_[0][out_.size] == 0 ? options.negative_weight : 1);
    const bool counts = labelled_ && problem_.empty();
    out_.weights.data<float>()[out_.size] = counts ? static_cast<float>(weight_ * factor) : 0;
    if (!problem_.empty()) out_.unlabelled.push_back({row, std::move(problem_)});
  }

  bool needs_labels() const { return encoder_->options_.labels == Labels::required; }

  bool reject(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }
  [[gnu::cold]] bool reject(const Plan& plan, std::string_view cell, std::string_view why) {
    return reject(fmt::format(", column {}: {} {}", quote(plan.column->name), quote(cell), why));
  }

  bool read_row(const Malformed& row, const PartPlan& /*part*/) { return reject(": " + row.problem); }

  bool read_row(const TextCells& cells, const PartPlan& part) {
    decimal_comma_ = cells.decimal_comma;
    if (!read_texts(cells.values, part)) return false;
    read_extras(cells, part);
    return true;
  }

  bool read_row(const PackedCells& cells, const PartPlan& part) {
    if (!read_texts(cells.values, part)) return false;
    for (const auto& [cell, plan] : part.typed) {
      if (!read_typed(*plan, cells[cell])) return false;
    }
    read_extras(cells, part);
    return true;
  }

  [[gnu::always_inline]] bool read_texts(PackedTexts texts, const PartPlan& part) {
    for (const auto& [cell, plan] : part.others) {
      if (!read_text(*plan, texts[cell])) return false;
    }
    for (const auto& [cell, plan] : part.numbers) {
      if (!read_padded_number(*plan, texts[cell])) return false;
    }
    for (const IdGroup& group : part.id_groups) read_padded_ids(group, texts);
    return true;
  }

  bool read_row(const SparseCells& line, const PartPlan& /*part*/) {
    if (std::ssize(line.entries) > kMostListEntries)
      return reject(
          fmt::format(": {} entries are more than the limit of {}", line.entries.size(), kMostListEntries));
    if (!read_target(encoder_->plans_.front(), line.label)) return false;
    if (!line.weight.empty() && !read_weight(encoder_->plans_.front(), line.weight)) return false;
    // An index that a line leaves out stands for zero.
    static const std::string kPaddedZero = "0" + std::string(8, '\0');
    for (const int c : encoder_->sparse_.number_columns())
      read_padded(encoder_->plans_[c], {kPaddedZero.data(), 1});
    for (std::size_t i = 0; i < line.entries.size(); ++i) {
      if (!read_entry(encoder_->plans_[encoder_->sparse_.column_of(line.entries[i], i)], line.entries[i]))
        return false;
    }
    if (schema_->sorts_entries) {
      for (auto& bag : bags_) std::ranges::sort(bag);
    }
    if (!encoder_->options_.copy.empty()) out_.copies.push_back(csv_cell(line.label) + ",");
    return true;
  }

  template <class ByPosition>
  void read_extras(const ByPosition& cells, const PartPlan& part) {
    if (part.group >= 0) {
      NumberText room;
      out_.groups.data<Index>()[out_.size] =
          key_of(id_token(spelled(cells[part.group], room), decimal_comma_), 0);
    }
    if (!part.copies.empty()) out_.copies.emplace_back();
    for (const int cell : part.copies) out_.copies.back() += as_csv(cells, cell) + ",";
  }

  bool read_entry(const Plan& plan, const SparseEntry& entry) {
    if (plan.role != Role::list) return read_padded(plan, entry.value);
    const std::optional<double> value = entry.value == "1" ? 1 : parse_number(entry.value);
    if (!value) return reject(plan, entry.value, "is not a number");
    if (*value == 0 && schema_->sorts_entries) return true;
    const bool is_damped = schema_->damps_values && std::abs(*value) > 1;
    const double weight = is_damped ? std::copysign(1 + std::log(std::abs(*value)), *value) : *value;
    const bool unknown_field =
        schema_->format == FileFormat::libffm && plan.column == &schema_->columns.back();
    const std::uint64_t seed = unknown_field ? key_of(entry.field, plan.seed) : plan.seed;
    bags_[plan.slots.list].emplace_back(key_of(entry.index, seed), static_cast<float>(weight));
    return true;
  }

  // A numeric feature takes a number as it is. An id is the hash of its spelling, whatever its type.
  bool read_typed(const Plan& plan, const Cell& cell) {
    if (plan.role == Role::list) return read_list(plan, cell);
    if (plan.role == Role::vector) return read_vector(plan, cell);
    if (cell.kind == Cell::Kind::text && plan.column->is_numeric() && cell.text.size() < 8) {
      std::array<char, 8> padded{};
      std::ranges::copy(cell.text, padded.begin());
      return read_padded_number(plan, {padded.data(), cell.text.size()});
    }
    if (cell.is_real() && plan.role == Role::numeric && std::abs(cell.real) <= FLT_MAX) {
      put_number(plan, static_cast<float>(cell.real), "any");
      return true;
    }
    NumberText room;
    const std::string_view text = spelled(cell, room);
    if (cell.kind == Cell::Kind::list)
      return reject(plan, text, "is a list, but the column takes single values");
    return read_text(plan, text);
  }

  bool read_padded(const Plan& plan, std::string_view cell) {
    return plan.column->is_numeric() ? read_padded_number(plan, cell) : read_text(plan, cell);
  }

  bool read_text(const Plan& plan, std::string_view cell) {
    switch (plan.role) {
      case Role::categorical:
        keys_[plan.slots.id] = key_of(plain_id(cell, plan.spelling, decimal_comma_, room_), plan.seed);
        break;
      case Role::numeric:
      case Role::whole:
        return read_number(plan, cell);
      case Role::target:
        return read_target(plan, cell);
      case Role::list:
        return read_list(plan, {.kind = Cell::Kind::text, .text = cell});
      case Role::vector:
        return read_vector(plan, {.kind = Cell::Kind::text, .decimal_comma = decimal_comma_, .text = cell});
      case Role::weight:
        return read_weight(plan, cell);
      case Role::ignored:
        break;
    }
    return true;
  }

  void read_padded_ids(const IdGroup& group, PackedTexts texts) {
    std::array<Index, ShortKeys::kMostCells> by_cell;  // written before it is read
    std::uint64_t left =
        group.wanted & group.short_keys.hash(texts.text, texts.ends + group.first_cell, by_cell.data());
    for (; left != 0; left &= left - 1) {
      const int cell = std::countr_zero(left);
      const Plan& plan = *group.by_cell[cell];
      by_cell[cell] =
          key_of(plain_id(texts[group.first_cell + cell], plan.spelling, decimal_comma_, room_), plan.seed);
    }
    Index* keys = keys_;
    for (const auto& [cell, slot] : group.slots) keys[slot] = by_cell[cell];
  }

  [[gnu::always_inline]] bool read_padded_number(const Plan& plan, std::string_view cell) {
    const std::uint32_t small = small_number(cell);
    if (small == kNotSmall) [[unlikely]]
      return read_number(plan, cell);
    const auto value = static_cast<float>(small);
    const std::size_t bucket =
        small < plan.small_buckets.size() ? plan.small_buckets[small] : bucket_of(value, plan.boundaries);
    put_features(plan, small < kTabledLogs ? logs_[small] : signed_log(value), bucket, cell);
    return true;
  }

  bool read_number(const Plan& plan, std::string_view cell) {
    if (const std::optional<double> number = parse_number(cell, decimal_comma_)) {
      put_number(plan, static_cast<float>(*number), plan.slots.id < 0 ? cell : plain_spelling(plan, cell));
    } else if (is_missing(cell)) {
      put_number(plan, 0, "");
    } else if (plan.column->spelling == Spelling::boolean && is_one_of(cell, {"true", "false"})) {
      return read_number(plan, same_name(cell, "true") ? "1" : "0");
    } else if (!needs_labels()) {
      return reject(plan, cell, "is not a finite number, though the model was trained on numbers there");
    } else {
      return reject(plan, cell,
                    advice("is not a finite number; if the column holds ids, pass `categorical {}`",
                           plan.column->name));
    }
    return true;
  }

  // One id for +5.50, 5.5 and 5,5.
  std::string_view plain_spelling(const Plan& plan, std::string_view number) {
    if (plan.spelling != Spelling::exact) return plain_id(number, plan.spelling, decimal_comma_, room_);
    if (const std::optional<std::string_view> whole = whole_number(number, decimal_comma_)) return *whole;
    spelling_ = number.substr(number.starts_with('+') ? 1 : 0);
    std::ranges::replace(spelling_, ',', '.');
    if (spelling_.find_first_of("eE") == std::string::npos)
      spelling_.erase(std::max<std::size_t>(1, spelling_.find_last_not_of('0') + 1));
    return spelling_;
  }

  // `id` is the number's spelling, or empty if it is missing. Only a column that is an id too hashes it.
  void put_number(const Plan& plan, float value, std::string_view id) {
    put_features(plan, signed_log(value), bucket_of(value, plan.boundaries), id);
  }

  [[gnu::always_inline]] void put_features(const Plan& plan, float logarithm, std::size_t bucket,
                                           std::string_view id) {
    if (plan.slots.id >= 0) keys_[plan.slots.id] = key_of(id, plan.seed);
    if (plan.slots.bucket < 0) {
      dense_[plan.slots.dense] = logarithm;
      return;
    }
    // Which values are missing cannot be predicted, so a mask chooses their last bucket and their zero.
    const std::size_t missing = -static_cast<std::size_t>(id.empty());
    keys_[plan.slots.bucket] = plan.bucket_keys[std::min(bucket | missing, plan.bucket_keys.size() - 1)];
    if (plan.slots.dense < 0) return;
    const Column& column = *plan.column;
    const float standard =
        std::clamp((logarithm - column.centre) * column.scale, -kMostDeviations, kMostDeviations);
    dense_[plan.slots.dense] =
        std::bit_cast<float>(static_cast<std::uint32_t>(std::bit_cast<std::uint32_t>(standard) & ~missing));
  }

  bool read_target(const Plan& plan, std::string_view cell) {
    for (const int t : plan.targets) {
      const TargetSpec& target = schema_->targets[t];
      const std::optional<float> label = target.parse(cell, decimal_comma_);
      if (!label && same_name(cell, target.column))
        return reject(plan, cell, "is the column's name, so this line repeats the header");
      if (!label && (!needs_labels() || target.may_be_missing) && is_missing(cell)) continue;
      if (!label) return reject(plan, cell, why_no_label(target)) || !needs_labels();
      targets_[t][out_.size] = *label;
      labelled_ = labelled_ || t == 0;
    }
    return true;
  }

  bool read_weight(const Plan& plan, std::string_view cell) {
    const double weight = parse_number(cell, decimal_comma_).value_or(-1);
    weight_ = static_cast<float>(weight);
    return weight >= 0 || reject(plan, cell, "is not a weight: a number of 0 or more") || !needs_labels();
  }

  bool read_list(const Plan& plan, const Cell& cell) {
    const Column& column = *plan.column;
    entries_.clear();
    Index ids = 0;
    const bool is_whole =
        for_each_list_entry(cell, column.list_separator, plan.spelling, [&](std::string_view id) {
          if (!column.shares.empty() && !id.empty()) id = plain_id(id, plan.spelling, false, room_);
          ids += id.empty() ? 0 : 1;
          if (std::ssize(entries_) <= 2 * kMostListEntries)
            entries_.push_back(id.empty() ? std::nullopt : std::optional(key_of(id, plan.seed)));
        });
    if (!is_whole)
      return reject(plan, cell.text, "is a list whose middle NumPy has left out; write it with .tolist()");
    if (ids > kMostListEntries || std::ssize(entries_) > 2 * kMostListEntries)
      return reject(plan, spelled(cell, room_),
                    fmt::format("has more entries than the limit of {}", kMostListEntries));
    auto& bag = bags_[plan.slots.list];
    const std::size_t kept =
        column.keep_last > 0 ? std::min<std::size_t>(column.keep_last, entries_.size()) : entries_.size();
    for (const std::optional<Index>& key : std::span(entries_).last(kept)) {
      if (key) {
        bag.emplace_back(*key, 0.0F);
      } else {
        out_.list_gaps.push_back({out_.lists.bags() + plan.slots.list, std::ssize(bag)});
      }
    }
    for (auto& entry : bag) entry.second = 1 / static_cast<float>(bag.size());
    return true;
  }

  bool read_vector(const Plan& plan, const Cell& cell) {
    const Column& column = *plan.column;
    if (!parse_vector(cell, numbers_))
      return reject(plan, spelled(cell, room_), "is not a list of finite numbers");
    if (numbers_.empty()) numbers_.resize(column.width);
    if (std::ssize(numbers_) != column.width)
      return reject(plan, spelled(cell, room_),
                    fmt::format("has {} numbers, and not {}", numbers_.size(), column.width));
    std::ranges::transform(numbers_, dense_ + plan.slots.dense,
                           [&](float number) { return number * column.scale; });
    return true;
  }

  const Encoder* encoder_;
  const DataSchema* schema_;
  const float* logs_ = tabled_logs().data();
  Examples out_;
  std::vector<float*> targets_;
  std::vector<Index> list_keys_;
  std::vector<float> list_weights_;

  // Of the row in hand.
  float* dense_;
  Index* keys_;
  std::vector<std::vector<std::pair<Index, float>>> bags_;
  float weight_ = 1;
  bool labelled_ = false;
  bool decimal_comma_ = false;
  std::string problem_, spelling_;
  std::vector<std::optional<Index>> entries_;  // of a list; nothing for a gap
  std::vector<float> numbers_;                 // of a vector
  NumberText room_{};
};

Examples Encoder::encode(std::span<const Row> rows) const {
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
