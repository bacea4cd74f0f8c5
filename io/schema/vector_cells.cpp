#include "shardgrad/io/schema/vector_cells.h"

#include <cmath>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/sources/cell_values.h"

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

}  // namespace

bool parse_vector(const Cell& cell, std::vector<float>& numbers) {
  numbers.clear();
  const auto add = [&](std::optional<double> number) {
    numbers.push_back(static_cast<float>(number.value_or(NAN)));
    return std::isfinite(numbers.back());
  };
  NumberText room;
  if (cell.kind == Cell::Kind::list) {
    return std::ranges::all_of(cell.items(), [&](const Cell& item) {
      return add(item.is_real() ? item.real : parse_number(spelled(item, room)));
    });
  }
  std::string_view text = spelled(cell, room);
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

void VectorSurvey::add(const Cell& cell) {
  std::vector<float> numbers;
  NumberText room;
  if (!parse_vector(cell, numbers)) {
    unreadable_ = quote(spelled(cell, room));
  } else if (!numbers.empty()) {
    ++cells_by_width_[std::ssize(numbers)];
    count_ += std::ssize(numbers);
    for (const double number : numbers) squares_ += number * number;
  }
}

void VectorSurvey::fit(Column& column) const {
  if (count_ == 0)
    refuse("`vector`: column {} holds {}, and no lists of numbers", quote(column.name),
           unreadable_.empty() ? "empty cells" : unreadable_);
  column.width =
      std::ranges::max_element(cells_by_width_, {}, [](const auto& entry) { return entry.second; })->first;
  const double mean_square = squares_ / static_cast<double>(count_);
  column.scale = mean_square > 1e-30 ? static_cast<float>(1 / std::sqrt(mean_square)) : 1;
}

}  // namespace shardgrad::detail
