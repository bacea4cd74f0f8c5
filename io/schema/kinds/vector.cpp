// Lists of a fixed number of floats, such as a text's embedding. They are dense inputs.

#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Where another mark separates the numbers, a comma is a decimal one.
std::string_view separators_in(std::string_view text) {
  if (text.find_first_of("|;") != std::string_view::npos) return "|;";
  const bool has_blanks = text.find_first_of(kBlanks) != std::string_view::npos;
  const std::size_t comma = text.find(',');
  const bool commas_separate =
      comma != std::string_view::npos &&
      (!has_blanks || text.find('.') != std::string_view::npos || text.find(", ") != std::string_view::npos ||
       text.find(",\n") != std::string_view::npos);
  return commas_separate ? "," : kBlanks;
}

// Reads a typed list, or a text such as [0.1, 0.2], 0.1 0.2 or 0,1|0,2. A missing cell has no numbers.
// Returns false if an entry is no finite number.
bool parse_vector(const Cell& cell, std::vector<float>& numbers) {
  numbers.clear();
  const auto add = [&](std::optional<double> number) {
    numbers.push_back(static_cast<float>(number.value_or(NAN)));
    return std::isfinite(numbers.back());
  };
  NumberText buffer;
  if (cell.kind == Cell::Kind::list) {
    return std::ranges::all_of(cell.items(), [&](const Cell& item) {
      return add(item.is_real() ? item.real : parse_number(spelled(item, buffer)));
    });
  }
  std::string_view text = spelled(cell, buffer);
  if (is_missing(text)) return true;
  if (text.starts_with("array([") || text.starts_with("tensor(["))
    text = text.substr(text.find('['), text.rfind(']') + 1 - text.find('['));
  for (const std::string_view brackets : {"[]", "()", "{}"}) {
    if (text.starts_with(brackets[0]) && text.ends_with(brackets[1])) text = text.substr(1, text.size() - 2);
  }
  const std::string_view separators = separators_in(without_blanks(text));
  for (text = without_blanks(text); !text.empty(); text = without_blanks(text)) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    std::string_view word = without_blanks(text.substr(0, end));
    // NumPy 2 prints its scalars with their type.
    if (word.starts_with("np.") && word.ends_with(')'))
      word = word.substr(word.find('(') + 1, word.size() - word.find('(') - 2);
    if (!add(parse_number(word, true)) || std::ssize(numbers) > kMostListEntries) return false;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return true;
}

class VectorKind final : public ColumnKind {
 public:
  void survey(const Column& /*column*/, const Cell& cell, const DataSchema& /*schema*/,
              ColumnSurvey& seen) const override {
    ++seen.rows;
    std::vector<float> numbers;
    if (NumberText buffer; !parse_vector(cell, numbers)) {
      seen.texts.add(spelled(cell, buffer));
    } else if (!numbers.empty()) {
      ++seen.vectors_by_width[std::ssize(numbers)];
      for (const double number : numbers) seen.vector_squares += number * number;
    }
  }

  // Takes the commonest width, and the scale that gives the numbers a root mean square of 1.
  void fit(ColumnSurvey& seen, const DataSchema& /*schema*/, Index /*rows*/, Column& column) const override {
    if (seen.rows == 0) return;  // all rows are malformed, which training will say
    Index count = 0;
    for (const auto& [width, cells] : seen.vectors_by_width) count += width * cells;
    if (count == 0)
      refuse("`vector`: column {} holds {}, and no lists of numbers", quote(column.name),
             seen.texts.count() == 0 ? "empty cells" : quote(seen.texts.example));
    column.width = std::ranges::max_element(seen.vectors_by_width, {}, [](const auto& entry) {
                     return entry.second;
                   })->first;
    const double mean_square = seen.vector_squares / static_cast<double>(count);
    column.scale = mean_square > 1e-30 ? static_cast<float>(1 / std::sqrt(mean_square)) : 1;
  }

  void inherit(const DataSchema& /*earlier*/, const Column& before, Column& column) const override {
    column.scale = before.scale;
  }

  Inputs::Slots add_inputs(const Column& column, const DataSchema& /*schema*/,
                           Inputs& inputs) const override {
    const auto first = static_cast<int>(inputs.dense.size());
    for (Index i = 0; i < column.width; ++i)
      inputs.dense.push_back(fmt::format("{}#{}", lower(column.name), i));
    return {.dense = first, .dense_count = static_cast<int>(column.width)};
  }

  std::vector<std::string> details(const Column& column) const override {
    return {fmt::format("{} numbers", column.width)};
  }

  Verdict encode(const ColumnPlan& plan, const Cell& cell, RowFeatures& row) const override {
    const Column& column = *plan.column;
    thread_local std::vector<float> numbers;
    NumberText buffer;
    if (!parse_vector(cell, numbers))
      return row.reject(plan, spelled(cell, buffer), "is not a list of finite numbers");
    if (numbers.empty()) numbers.resize(column.width);
    if (std::ssize(numbers) != column.width)
      return row.reject(plan, spelled(cell, buffer),
                        fmt::format("has {} numbers, and not {}", numbers.size(), column.width));
    std::ranges::transform(numbers, row.dense + plan.slots.dense,
                           [&](float number) { return number * column.scale; });
    return Verdict::ok;
  }
};

}  // namespace

const ColumnKind& vector_kind() {
  static const VectorKind kind;
  return kind;
}

}  // namespace shardgrad::detail
