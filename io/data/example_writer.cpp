// Turning records into examples, as the parser has planned.

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/data/cell_values.h"
#include "shardgrad/io/data/column_survey.h"
#include "shardgrad/io/data/encoder.h"

namespace shardgrad::detail {
namespace {

constexpr std::uint32_t kTabledLogs = 4096;
constexpr std::uint32_t kNotSmall = UINT32_MAX;
// Standardised values are cut off here, so that one wild row cannot wreck the weights.
constexpr float kMostDeviations = 8;

const std::array<float, kTabledLogs>& tabled_logs() {
  static const auto logs = [] {
    std::array<float, kTabledLogs> table{};
    for (std::uint32_t i = 0; i < kTabledLogs; ++i) table[i] = signed_log(static_cast<float>(i));
    return table;
  }();
  return logs;
}

// Up to seven digits, without a branch on their number; an empty cell gives 0. It reads eight bytes.
inline std::uint32_t small_number(std::string_view cell) {
  if (cell.size() > 7) return kNotSmall;
  std::uint64_t digits = 0;
  std::memcpy(&digits, cell.data(), sizeof digits);
  digits = (digits ^ 0x3030303030303030) << 8 << (56 - 8 * cell.size());
  if ((((digits + 0x7676767676767676) | digits) & 0x8080808080808080) != 0) return kNotSmall;
  digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
  digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<std::uint32_t>(digits * 10000 + (digits >> 32));
}

[[gnu::flatten]] inline Index key_of(std::string_view token, std::uint64_t seed) {
  // One hash, but inlined for short tokens, where it is a few instructions.
  if (token.size() <= 16) return static_cast<Index>(XXH3_64bits_withSeed(token.data(), token.size(), seed));
  return static_cast<Index>(detail::hash_text(token, seed));
}

// How many boundaries lie below the value. Counting them all, sixteen at a time, is faster than a search.
inline std::size_t bucket_of(float value, std::span<const float> boundaries) {
  using Four = float __attribute__((vector_size(16)));
  const auto test = [&](std::size_t first) {
    Four four;
    std::memcpy(&four, &boundaries[first], sizeof four);
    return four < value;  // -1 where true
  };
  decltype(test(0)) below{};
  for (std::size_t i = 0; i < boundaries.size(); i += 16) {
    below -= (test(i) + test(i + 4)) + (test(i + 8) + test(i + 12));
  }
  return below[0] + below[1] + below[2] + below[3];
}

// Keeps a cell's bytes, in quotes if a comma-separated file needs them.
std::string as_csv(std::string_view raw, std::string_view cell) {
  const std::string_view trimmed = trim(raw);
  if (trimmed.starts_with('"') || raw.find_first_of(",\"\r\n") == std::string_view::npos)
    return std::string(trimmed.starts_with('"') ? trimmed : raw);
  std::string text = "\"";
  for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

Tensor first_rows(const Tensor& tensor, Index rows) {
  return !tensor.defined() || tensor.shape()[0] == rows ? tensor : tensor.rows(0, rows);
}

}  // namespace

// Fills one block. Functions that return false have set `problem_`.
class Parser::Writer {
 public:
  Writer(const Parser& parser, Index rows)
      : parser_(&parser), schema_(parser.schema_), bags_(parser.inputs_.lists.size()) {
    out_.dense = Tensor::empty({rows, std::ssize(parser.inputs_.dense)});
    out_.keys = Tensor::empty({rows, std::ssize(parser.inputs_.fields)}, DType::int64);
    dense_ = out_.dense.data<float>();
    keys_ = out_.keys.data<Index>();
    for (std::size_t t = 0; t < schema_->targets.size(); ++t)
      targets_.push_back(out_.targets.emplace_back(Tensor::zeros({rows, 1})).data<float>());
    if (parser.options_.targets_optional || std::ranges::count(parser.plans_, Role::weight, &Plan::role) > 0)
      out_.weights = Tensor::empty({rows, 1});
    if (!parser.options_.group.empty()) out_.groups = Tensor::empty({rows}, DType::int64);
  }

  void add(const Record& record) {
    weight_ = 1;
    labelled_ = false;
    for (auto& bag : bags_) bag.clear();
    const FilePlan& file = parser_->files_[record.file];
    decimal_comma_ = file.dialect.decimal_comma();
    if (!(file.dialect.sparse() ? read_sparse(record.view()) : read_delimited(record.view(), file))) {
      return out_.bad.push_back({record, std::move(problem_)});
    }
    for (const auto& bag : bags_) {
      for (const auto& [key, weight] : bag) {
        list_keys_.push_back(key);
        list_weights_.push_back(weight);
      }
      out_.lists.splits.push_back(std::ssize(list_keys_));
    }
    if (out_.weights.defined()) out_.weights.data<float>()[out_.size] = labelled_ ? weight_ : 0;
    dense_ += parser_->inputs_.dense.size();
    keys_ += parser_->inputs_.fields.size();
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
  struct Amount {
    float value;
    std::string_view id;  // empty if the value is missing, and else in one spelling
  };

  bool reject(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }
  [[gnu::cold]] bool reject(const Plan& plan, std::string_view cell, std::string_view why) {
    return reject(fmt::format(", column {}: {} {}", quote(plan.column->name), quote(cell), why));
  }

  bool read_delimited(std::string_view record, const FilePlan& file) {
    thread_local CellSplitter splitter;
    if (const char* problem = splitter.split(record, file.dialect.separator))
      return reject(fmt::format(": {}, in {}", problem, quote(record)));
    const Cells cells = splitter.cells();
    if (cells.size() != file.width) {
      return reject(
          fmt::format(": the row has {} cells, not {}, in {}", cells.size(), file.width, quote(record)));
    }
    for (const auto& [cell, plan] : file.others) {
      if (!read_cell(*plan, cells[cell])) return false;
    }
    for (const auto& [cell, plan] : file.amounts) {
      if (!read_amount(*plan, cells[cell])) return false;
    }
    read_ids(file.ids, cells);
    if (file.group >= 0)
      out_.groups.data<Index>()[out_.size] = key_of(id_token(cells[file.group], decimal_comma_), 0);
    if (!file.copies.empty()) out_.copies.emplace_back();
    for (const int cell : file.copies) out_.copies.back() += as_csv(splitter.raw(cell), cells[cell]) + ",";
    return true;
  }

  [[gnu::flatten]] void read_ids(std::span<const CellPlan> plans, Cells cells) const {
    Index* keys = keys_;
    for (const auto& [cell, plan] : plans) {
      const std::string_view text = cells[cell];
      // Which cells are empty cannot be predicted, so those are hashed as eight bytes of what follows, in
      // vain.
      const auto empty = static_cast<std::uint64_t>(text.empty());
      const std::size_t size = text.size() | empty << 3;
      // Both a point and a comma, as in 12.0, match.
      if (size - 4 > 4 || ((text.data()[size - 2] | 2) == '.' && empty == 0)) [[unlikely]] {
        keys[plan->slots.id] = key_of(id_token(text, decimal_comma_), plan->seed);
        continue;
      }
      const std::uint64_t key = XXH3_64bits_withSeed(text.data(), size, plan->seed);
      keys[plan->slots.id] = static_cast<Index>(key ^ ((key ^ plan->missing_key) & -empty));
    }
  }

  bool read_sparse(std::string_view record) {
    thread_local SparseRecord line;
    const bool with_fields = schema_->format == Format::libffm;
    if (const std::optional<std::string_view> word = line.split(record, with_fields)) {
      return reject(fmt::format(": {} is not {}index:value", quote(*word), with_fields ? "field:" : ""));
    }
    if (std::ssize(line.entries) > kMostListEntries)
      return reject(
          fmt::format(": {} entries are more than the limit of {}", line.entries.size(), kMostListEntries));
    if (!read_target(parser_->plans_[0], line.label)) return false;
    // An index that a line leaves out stands for zero.
    static const std::string kZero = "0" + std::string(8, '\0');
    for (std::size_t c = 1; schema_->sparse_mode == SparseMode::columns && c + 1 < schema_->columns.size();
         ++c)
      read_cell(parser_->plans_[c], {kZero.data(), 1});
    for (std::size_t i = 0; i < line.entries.size(); ++i) {
      const SparseEntry& entry = line.entries[i];
      const Plan& plan = parser_->plans_[parser_->sparse_.column_of(entry, i)];
      if (plan.role != Role::list) {
        if (!read_cell(plan, entry.value)) return false;
        continue;
      }
      const std::optional<double> value = entry.value == "1" ? 1 : parse_number(entry.value);
      if (!value) return reject(plan, entry.value, "is not a number");
      const bool unknown_field = with_fields && plan.column == &schema_->columns.back();
      bags_[plan.slots.list].emplace_back(
          key_of(entry.index, unknown_field ? key_of(entry.field, plan.seed) : plan.seed),
          static_cast<float>(*value));
    }
    if (!parser_->options_.copy.empty()) out_.copies.push_back(std::string(line.label) + ",");
    return true;
  }

  bool read_cell(const Plan& plan, std::string_view cell) {
    if (plan.role == Role::categorical) {
      keys_[plan.slots.id] = key_of(id_token(cell, decimal_comma_), plan.seed);
      return true;
    }
    if (plan.role == Role::numeric || plan.role == Role::whole) return read_amount(plan, cell);
    if (plan.role == Role::target) return read_target(plan, cell);
    if (plan.role == Role::list) return read_list(plan, cell);
    return plan.role == Role::ignored || read_weight(plan, cell);
  }

  [[gnu::always_inline]] bool read_amount(const Plan& plan, std::string_view cell) {
    const std::uint32_t small = small_number(cell);
    auto value = static_cast<float>(small);
    if (small == kNotSmall) [[unlikely]] {
      const std::optional<Amount> amount = read_number(plan, cell);
      if (!amount) return false;
      value = amount->value;
      cell = amount->id;
    }
    const float logarithm = small < kTabledLogs ? logs_[small] : signed_log(value);
    if (plan.slots.id >= 0) keys_[plan.slots.id] = key_of(cell, plan.seed);
    if (plan.slots.bucket < 0) {
      dense_[plan.slots.dense] = logarithm;
      return true;
    }
    const Column& column = *plan.column;
    // As with ids, a missing value takes no branch.
    const std::size_t missing = -static_cast<std::size_t>(cell.empty());
    keys_[plan.slots.bucket] =
        plan.bucket_keys[std::min(bucket_of(value, plan.boundaries) | missing, plan.bucket_keys.size() - 1)];
    if (plan.slots.dense >= 0) {
      const float standard =
          std::clamp((logarithm - column.centre) * column.scale, -kMostDeviations, kMostDeviations);
      dense_[plan.slots.dense] =
          std::bit_cast<float>(static_cast<std::uint32_t>(std::bit_cast<std::uint32_t>(standard) & ~missing));
    }
    return true;
  }

  std::optional<Amount> read_number(const Plan& plan, std::string_view cell) {
    const std::optional<double> number = parse_number(cell, decimal_comma_);
    if (!number && is_missing(cell)) return Amount{0, {}};
    if (!number) {
      reject(plan, cell,
             parser_->options_.targets_optional
                 ? "is not a finite number, though the model was trained on numbers there"
                 : fmt::format("is not a finite number; if the column holds ids, pass --categorical {}",
                               plan.column->name));
      return std::nullopt;
    }
    const auto value = static_cast<float>(*number);
    if (plan.slots.id < 0) return Amount{value, cell};
    if (const std::optional<std::string_view> whole = whole_number(cell, decimal_comma_))
      return Amount{value, *whole};
    spelling_ = cell.substr(cell.starts_with('+') ? 1 : 0);
    std::ranges::replace(spelling_, ',', '.');
    if (spelling_.find_first_of("eE") == std::string::npos)
      spelling_.erase(std::max<std::size_t>(1, spelling_.find_last_not_of('0') + 1));
    return Amount{value, spelling_};
  }

  bool read_target(const Plan& plan, std::string_view cell) {
    for (const int t : plan.targets) {
      const TargetSpec& target = schema_->targets[t];
      const std::optional<float> label = target.parse(cell, decimal_comma_);
      if (!label && parser_->options_.targets_optional && is_missing(cell)) continue;
      if (!label) {
        const bool numeric = target.task == Task::regression || target.threshold;
        return reject(plan, cell,
                      numeric ? "is not a number"
                      : target.positive.empty()
                          ? "is not a label: 1/0, 1/-1, true/false or yes/no (see --positive)"
                          : "is not a label");
      }
      targets_[t][out_.size] = *label;
      labelled_ = labelled_ || t == 0;
    }
    return true;
  }

  bool read_weight(const Plan& plan, std::string_view cell) {
    const double weight = parse_number(cell, decimal_comma_).value_or(-1);
    weight_ = static_cast<float>(weight);
    return weight >= 0 || reject(plan, cell, "is not a weight: a number of 0 or more");
  }

  bool read_list(const Plan& plan, std::string_view cell) {
    auto& bag = bags_[plan.slots.list];
    for_each_list_id(cell, plan.column->list_separator, [&](std::string_view id) {
      if (std::ssize(bag) <= kMostListEntries) bag.emplace_back(key_of(id, plan.seed), 0.0F);
    });
    if (std::ssize(bag) > kMostListEntries)
      return reject(plan, cell, fmt::format("has more entries than the limit of {}", kMostListEntries));
    for (auto& entry : bag) entry.second = 1 / static_cast<float>(bag.size());
    return true;
  }

  const Parser* parser_;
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
};

Examples Parser::parse(std::span<const Record> records) const {
  constexpr std::size_t kPrefetchAhead = 4;
  Writer writer(*this, std::ssize(records));
  for (std::size_t i = 0; i < records.size(); ++i) {
    // Shuffled records lie all over their window.
    if (i + kPrefetchAhead < records.size()) {
      const Record& ahead = records[i + kPrefetchAhead];
      for (std::uint32_t at = 0; at < std::min(ahead.size + 63, 512U); at += 64)
        __builtin_prefetch(ahead.text + at);
    }
    writer.add(records[i]);
  }
  return writer.finish();
}

}  // namespace shardgrad::detail
