// What one cell means. Numbers are checked against strtod.

#include <cfloat>
#include <cmath>

#include "fuzzing.h"
#include "shardgrad/io/schema/ids.h"

namespace shardgrad::detail {

void fuzz(std::string_view bytes) {
  for (const bool comma : {false, true}) {
    std::string plain(bytes);
    if (comma) std::ranges::replace(plain, ',', '.');
    char* end = nullptr;
    const double expected = std::strtod(plain.c_str(), &end);
    const bool is_number = !plain.empty() && end == plain.data() + plain.size() &&
                           std::abs(expected) <= FLT_MAX &&
                           plain.find_first_not_of("0123456789+-.eE") == std::string::npos;
    const std::optional<double> number = parse_number(bytes, comma);
    require(number == (is_number ? std::optional(expected) : std::nullopt), "numbers are those of strtod");
    require(!number || !is_missing(bytes), "a number is not missing");
    if (const std::optional<std::string_view> whole = whole_number(bytes, comma); whole && number)
      require(parse_number(*whole) == number, "a whole number keeps its value");
    if (const std::string_view id = id_token(bytes, comma); id != bytes)
      require(whole_number(bytes, comma) == id && id.size() + 2 == bytes.size(), "an id loses only its .0");
    if (const std::optional<float> label = parse_boolean(bytes, comma); label && number)
      require(*label == (*number > 0 ? 1 : 0), "a label has its number's sign");
  }
  require(trim(trim(bytes)) == trim(bytes), "trimming takes all spaces");
  NumberText buffer;
  for (const Spelling spelling : {Spelling::text, Spelling::boolean, Spelling::number})
    plain_id(bytes, spelling, true, buffer);
  for_each_list_id({.kind = Cell::Kind::text, .text = bytes}, '|', Spelling::text,
                   [](std::string_view id) { require(!id.empty(), "a list has no empty id"); });
}

}  // namespace shardgrad::detail
